"""The Bayesian network: its variables, its graph, its training set and its tables."""
