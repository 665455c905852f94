"""All that touches the internals of Numba, LLVM or CPython; docs/compiler.md lists what.

The modules here only declare. Numba and llvmlite are imported by `compiler` alone, and that by
the first call of a kernel.
"""
