"""Files with a line for each token."""
