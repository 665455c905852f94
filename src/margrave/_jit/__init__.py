"""All that touches the internals of Numba, LLVM or CPython; docs/compiler.md lists what.

The modules here only declare. Numba and llvmlite are imported by `compiler` alone, and that by
the first call of a kernel. The names that most kernels need are gathered here.
"""

from margrave._jit.buffers import Floats, Ids, Ints, Parts, append, resize, resize_parts
from margrave._jit.decorators import compiled, expect, helper, inline, kernel
from margrave._jit.records import EMPTY, Record, fresh
