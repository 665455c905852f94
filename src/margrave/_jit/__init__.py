"""All that touches the internals of Numba, LLVM or CPython."""
