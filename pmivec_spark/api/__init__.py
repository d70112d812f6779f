"""The Python interface: the functions that train, and the `Model` that answers questions.

This is a way in and has no logic. The work is done in run/, model/, recommend/ and evaluate/.
"""
