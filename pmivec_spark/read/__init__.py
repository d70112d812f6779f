"""From the user's input to chunks of tokens."""
