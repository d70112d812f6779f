"""A lake's counts: those of each batch, and their running totals.

A batch's chunks are summed by `condensing.py`, and become rows of the counts table in `packing.py`. A refresh
runs `totals_stage.py`, which adds the new batches to the totals and takes the expired ones back.
"""
