"""Linear chains: the best path, the n best, and sums over all."""
