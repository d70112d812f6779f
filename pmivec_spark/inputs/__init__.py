"""Users' input, without Spark: finding files, choosing columns and parsing rows."""
