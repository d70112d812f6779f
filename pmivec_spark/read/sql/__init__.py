"""Input that goes through Spark SQL: tables, Parquet files, and rows of any format that --where filters."""
