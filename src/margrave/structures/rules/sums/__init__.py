"""Sums over the outputs that rules allow, in a trellis whose states hold the rules' counts.

`marginals` is the way in. The variables are put in an `order` and laid out as `steps`, over which
the `trellis` sums, through the `states` that some output reaches. `runs` reads a finished trellis.
"""
