"""What is stored, and where: file systems, table schemas, and the folder that holds a model."""
