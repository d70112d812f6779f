"""Fitting a lake's next model, and deciding whether to publish it."""
