"""Features of tokens that are text, from templates."""
