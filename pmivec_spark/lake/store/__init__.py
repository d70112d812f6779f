"""What a lake stores: its ledger and its two Delta tables, and the ways to read and to change them."""
