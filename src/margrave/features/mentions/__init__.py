"""Features of mentions, and of pairs of them."""
