"""Entities in raw text: a tokeniser, and a tagger of its tokens."""
