"""One parser for each file format, none of which needs Spark. `parsing.py` has the table of them."""
