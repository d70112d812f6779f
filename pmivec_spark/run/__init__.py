"""Whole jobs, as the command line and the Python interface start them. A lake's jobs are in `lake/`."""
