"""From chunks of tokens to the vocabulary, exact pair counts and the PMI table.

Start with `chunks.py`, which turns rows of tokens into pairs, and `pairs_stage.py`, which adds them up.
"""
