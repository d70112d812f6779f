"""The Python interface: the functions that train, and the model that answers questions."""
