"""Words: tokenizers, phrases, and words that are spelled alike."""
