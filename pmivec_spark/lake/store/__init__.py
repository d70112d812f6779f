"""What a lake stores: its ledger and its two Delta tables."""
