"""The hidden Markov model whose states emit Gaussians."""
