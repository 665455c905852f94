"""Solvers that update on one example and keep nothing of it."""
