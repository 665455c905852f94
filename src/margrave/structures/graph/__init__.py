"""Graphs with scores on labels and on the label pairs of edges.

The `structure` decodes by `branching`, under bounds from `messages`. Its marginals come from
`forest_sums` or, where there are loops, from `loopy_sums`, which run a `plan`.
"""
