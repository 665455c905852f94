"""Bayesian networks, whose parts are the cells of their probability tables."""
