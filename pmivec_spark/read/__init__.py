"""From the user's input to chunks of tokens.

The steps, in order:

1. `files.py` turns paths and globs into files, and tells each file's format from its name.
2. `formats/` parses files into batches of rows. Its `parsing.py` has the table of formats, and says how to
   add one. A batch has a column for each *role*, such as the text or its weight, which `columns.py` chooses.
3. `sql/` reads tables, and the Parquet files that `parquet_files.py` leaves to it. It also applies --where.
   `in_memory.py` reads the lists and tables that Python holds.
4. `chunking.py` cuts the rows into pieces and tokenizes them. `events/` first groups an event log's rows.
   For items, `ids.py` gives each id one spelling.

`corpus_stage.py` runs these steps on Spark. `preview`, `plan` and `evaluate` run the same parsers and the
same `chunking.py` in one process.
"""
