"""The multilabel classifier."""
