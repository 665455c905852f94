"""The scikit-learn classes: each joins features, a structure and a solver."""
