"""Solvers of conditional likelihood, as in a CRF."""
