"""Declared constraints: their language, and inference under them."""
