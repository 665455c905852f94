"""Decoders, which find the best output for given part scores."""
