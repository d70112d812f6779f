"""A trained model, without Spark: queries, export, evaluation and the report."""
