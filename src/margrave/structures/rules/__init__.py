"""Declared constraints: their language, and inference under them.

Users build a `language.Rule` from `words`, or by `parsing` text. A `rulebook` holds rules as
arrays, with their label `names` resolved, and `breaches` measures an output against them.

An *additive* rule charges each occurrence of a part, so `folding` adds it to the parts' scores. Any
other rule is a *tie*. `constrained.Constrained` deals with the ties:

- `decode` runs a `search` around the inner decoder, by `counting`, `branches` and `prices`. What
  that leaves unproven goes to `solving`, which writes an integer `program` for `highs`.
- `marginalise` goes to `sums`.
"""
