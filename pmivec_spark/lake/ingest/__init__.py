"""Adding a batch to a lake."""
