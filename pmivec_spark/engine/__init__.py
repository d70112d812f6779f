"""Spark, as the stages see it: a session, and lazy flows of numpy and Arrow objects."""
