"""The parser's features. Saved weights depend on every hash here, so none may ever change."""
