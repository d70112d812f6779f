"""Whether a model is good: tests on held-out data, scores on labelled sets, and the HTML report.

Start with `evaluation.py`, which runs the tests. Their results are plain dictionaries, because they are
what `pmivec evaluate --json` prints.
"""
