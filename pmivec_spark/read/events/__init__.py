"""Event logs: rows of one item each, gathered into sequences or baskets."""
