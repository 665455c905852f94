"""Measurements that fill the manual's tables; docs/benchmarks.md says how to run and add them."""
