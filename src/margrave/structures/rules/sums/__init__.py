"""Sums over the outputs that rules allow, in a trellis whose states hold the rules' counts."""
