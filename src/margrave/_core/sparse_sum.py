"""A small hash table that sums one example's feature vectors, and stays in the cache."""

from margrave._core.hashing import scatter
from margrave._core.weights import Vectors, vector_at
from margrave._jit import Floats, Ints, Record, fresh, helper, inline, resize
from margrave._jit.arrays import Float64s, Int64s, unsigned
from margrave._jit.simd import span


class SparseSum(Record):
    keys: Ints = fresh(Ints)  # -1 in an empty slot
    values: Floats = fresh(Floats)  # 0 in an empty slot


@inline
def table_size(n_keys: int) -> int:
    size = 64
    while size < 4 * n_keys:
        size *= 2
    return size


@inline
def slot_of(keys: Int64s, key: int) -> int:
    """Return the slot that holds a key, or the empty one where it would go."""
    mask = len(keys) - 1
    slot = scatter(key) & mask
    while min(unsigned(keys[unsigned(slot)] ^ key), unsigned(~keys[unsigned(slot)])):
        slot = (slot + 1) & mask  # one branch, rarely taken, for "neither this key nor empty"
    return slot


@helper
def sum_vectors(table: SparseSum, vectors: Vectors, amounts: Float64s) -> tuple[Int64s, Float64s]:
    """Fill the table with the sum of each vector times its amount."""
    n_keys, n_vectors = 0, vectors.indptr.size - 1
    for row in range(n_vectors):
        n_keys += len(vector_at(vectors, row)[0]) if amounts[row] != 0 else 0
    size = table_size(n_keys)
    keys = span(resize(table.keys, size), 0, size)
    totals = span(resize(table.values, size), 0, size)
    for slot in range(size):
        keys[slot], totals[slot] = -1, 0.0
    for row in range(n_vectors):
        if amounts[row] != 0:
            indices, values = vector_at(vectors, row)
            for k in range(len(indices)):
                slot = unsigned(slot_of(keys, indices[k]))
                keys[slot] = indices[k]
                totals[slot] += amounts[row] * values[k]
    return keys, totals


@helper
def overlap_each(table: SparseSum, vectors: Vectors, amounts: Float64s, products: Float64s) -> None:
    """Multiply each vector with the sum of all, times their amounts."""
    keys, totals = sum_vectors(table, vectors, amounts)
    for row in range(vectors.indptr.size - 1):
        (indices, values), product = vector_at(vectors, row), 0.0
        for k in range(len(indices)):
            product += values[k] * totals[unsigned(slot_of(keys, indices[k]))]
        products[row] = product
