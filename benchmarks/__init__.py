"""Measurements that fill docs/benchmarks.md, which gives their method and how to run them.

To add a section, decorate a function that returns a `Table` with `@section`, in any module of this
folder, and measure with `harness.measuring`. Then put the lines ``<!-- benchmark: NAME -->`` and
``<!-- /benchmark -->`` on that page, where NAME is the function's, with hyphens for underscores.
The prose there gives the method, and says nothing that a rerun could outdate.
"""
