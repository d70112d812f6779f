"""Fitting a lake's next model, deciding whether to publish it, and comparing it with the one before."""
