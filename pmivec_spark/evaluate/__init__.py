"""Whether a model is good: held-out data, labelled sets and the report."""
