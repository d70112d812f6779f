"""Recommendations: each item's partners, the ranking, and its explanations."""
