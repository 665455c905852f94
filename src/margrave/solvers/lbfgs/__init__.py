"""Conditional likelihood by limited-memory BFGS."""
