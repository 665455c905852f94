"""Files that mark spans of text, and relations between them."""
