"""Counting an input and adding it to a lake as a batch. batches.py is the way in."""
