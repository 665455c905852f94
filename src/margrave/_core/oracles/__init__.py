"""Training sets as solvers see them."""
