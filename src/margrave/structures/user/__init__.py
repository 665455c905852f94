"""Structures that users write: by joint features, or by parts and a decoder."""
