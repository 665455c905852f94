"""The hidden Markov model, and its tables."""
