"""What is stored, and where. Nothing here needs Spark or a JVM.

locations, remote, site     paths on any file system, and what a site's settings make of them
folders, records            a model's folder, its manifest, and the files that the manifest names
schemas, checksums, cache   the tables' columns, the files' checksums, and local copies of remote models
leases                      one writer at a time where there is no lock
table_folders               replacing a folder of Parquet files that a table job wrote
delta_commits               the commit files of a Delta table
"""
