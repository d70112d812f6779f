"""Input that goes through Spark SQL: tables, Parquet files and --where."""
