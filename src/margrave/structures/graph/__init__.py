"""Graphs with scores on labels and on the label pairs of edges."""
