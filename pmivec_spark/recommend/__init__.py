"""Recommendations from a model of items.

Scoring
    Start with `rule.py`, which states how an item is scored. `terms.py` and `repeat_terms.py` compute its
    terms, and `ranking.py` finds each history's best items. `partners.py` prepares the counts that the score
    uses.
Fitting the rule
    `validation.py` chooses the steps to predict, and `withholding.py` keeps them from the model.
    `rule_fitting.py` then finds the weights, with `term_values.py`,
    `weight_fitting.py` and `likelihoods.py`.
New items
    `attribute_vectors.py` gives items vectors from their attributes.
Answering
    `item_queries.py` answers a user's request, and `recommendations_stage.py` answers a table of them.
"""
