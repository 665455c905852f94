"""Train a model: one function joins it to data and a solver."""
