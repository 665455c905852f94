"""Scramble integers, for hash tables and hashed features."""

from margrave._jit import inline
from margrave._jit.arrays import signed, unsigned

_GOLDEN = unsigned(0x9E3779B97F4A7C15)  # 2⁶⁴ over the golden ratio


@inline
def scatter(key: int) -> int:
    """Return 32 bits that differ for nearby keys; cheaper and weaker than `mix`."""
    return signed(unsigned(key) * _GOLDEN >> unsigned(32))


@inline
def mix(key: int) -> int:
    """Return 64 bits that each depend on all of the key's. Saved models depend on this function."""
    bits = unsigned(key) * _GOLDEN
    bits = (bits ^ bits >> unsigned(32)) * _GOLDEN
    return signed(bits ^ bits >> unsigned(29))
