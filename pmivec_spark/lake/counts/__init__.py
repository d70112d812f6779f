"""A lake's counts: each batch's own, and their running totals."""
