"""From pair counts to vectors, by alternating least squares."""
