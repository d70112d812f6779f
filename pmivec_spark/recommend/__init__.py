"""Recommendations from a model of items.

Start with `ranking.py`, which states how an item is scored. `partners.py` prepares the counts that the score
uses, `item_queries.py` answers a user's request, and `recommendations_stage.py` answers a table of them.
"""
