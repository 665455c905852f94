"""Files with a row for each example."""
