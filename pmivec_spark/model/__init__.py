"""A trained model: how it is stored, the queries that it answers, and its exports.

Start with `stored.py`, which is the model in memory. The queries are functions over it, in the
`*_queries.py` files. `neighbors/` finds the neighbours of all words at once. Only the stages need Spark.
"""
