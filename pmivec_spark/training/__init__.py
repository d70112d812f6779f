"""What the stages of `pipeline.py` share: the run, the source of the counts, and the records."""
