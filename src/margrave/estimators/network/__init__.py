"""The Bayesian network: its variables, its graph, its training and its use."""
