"""From chunks of tokens to the vocabulary, exact pair counts and the PMI table."""
