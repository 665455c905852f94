"""The scikit-learn classes: parameters and docstrings around a plain model."""
