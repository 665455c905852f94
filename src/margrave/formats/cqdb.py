"""The constant quark database, in which a CRFsuite model keeps its labels or its attributes.

A header gives the places of 256 hash tables. Then come the records, each a name with its number;
the tables, which find a record by its name; and the place of each record, by its number.
"""

import struct
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

NAME = b"CQDB"
_HEADER = struct.Struct(
    "<4s5I"
)  # name, size, flags, byte order, and the last list's size and place
_BYTE_ORDER = 0x62445371
_N_TABLES = 256
_FIRST_RECORD = _HEADER.size + 8 * _N_TABLES
_PREFIX = 8  # bytes of a record before its name: its number, and the name's length with its NUL


def read_names(chunk: memoryview, count: int, encoding: str) -> list[str]:
    """Return the names by their numbers. The hash tables are not read."""
    if not count:
        return []
    place = _HEADER.unpack_from(chunk)[-1]
    if not _FIRST_RECORD < place <= len(chunk) - 4 * count:
        raise ValueError("its list of names is damaged")
    starts = np.frombuffer(chunk, "<u4", count, place).astype(np.int64)
    words = np.ndarray(len(chunk) - 3, "<u4", chunk, strides=[1])  # one at every byte
    numbers, lengths = (words[starts.clip(0, place - _PREFIX) + k] for k in (0, 4))
    ends = starts + _PREFIX + lengths
    is_sound = (numbers == np.arange(count)) & (starts == np.append(_FIRST_RECORD, ends[:-1]))
    is_sound &= (lengths > 0) & (ends <= place) & (words[ends.clip(0, place) - 4] >> 24 == 0)
    if not is_sound.all():
        raise ValueError(f"its name number {is_sound.argmin()} is damaged")
    text = np.frombuffer(chunk, np.uint8)[_FIRST_RECORD : ends[-1]][_is_text(lengths)].tobytes()
    *names, _ = text.decode(encoding).split("\0")
    if len(names) != count:
        raise ValueError("a name is damaged")
    if len(set(names)) < count:
        raise ValueError("it lists a name twice")
    return names


def write_names(names: Sequence[str]) -> bytes:
    """Return the database of these distinct names, byte for byte as CRFsuite writes it."""
    text = np.frombuffer("\0".join([*names, ""]).encode(), np.uint8)
    lengths = np.diff(np.flatnonzero(text == 0), prepend=-1)
    if len(lengths) != len(names):
        name = next(name for name in names if "\0" in name)
        raise ValueError(f"CRFsuite ends a name at a NUL, so it cannot hold {name!r:.60}")
    is_text = _is_text(lengths)
    records = np.empty(len(is_text), np.uint8)
    records[is_text] = text
    records[~is_text] = np.column_stack([range(len(names)), lengths]).astype("<u4").view("u1").flat
    starts = _FIRST_RECORD + np.cumsum(lengths + _PREFIX) - lengths - _PREFIX

    hashes = _hash(text, lengths)
    sizes = 2 * np.bincount(hashes % _N_TABLES, minlength=_N_TABLES)  # half the slots stay empty
    firsts = sizes.cumsum() - sizes
    slots = np.zeros((sizes.sum(), 2), "<u4")
    slots[_probe(hashes.tolist(), firsts.tolist(), sizes.tolist())] = np.c_[hashes, starts]
    at_slots = _FIRST_RECORD + records.nbytes
    tables = np.column_stack([(at_slots + 8 * firsts) * (sizes > 0), sizes]).astype("<u4")
    at_starts = at_slots + slots.nbytes
    size, place = at_starts + 4 * len(names), at_starts if len(names) else 0
    header = _HEADER.pack(NAME, size, 0, _BYTE_ORDER, len(names), place)
    return header + b"".join(p.tobytes() for p in (tables, records, slots, starts.astype("<u4")))


def _is_text(lengths: NDArray[np.integer]) -> NDArray[np.bool_]:
    """Tell the bytes of names from those of prefixes, in records whose names are so long."""
    runs = np.column_stack([np.full(len(lengths), _PREFIX), lengths])
    return np.tile([False, True], len(lengths)).repeat(runs.ravel())


def _probe(hashes: list[int], firsts: list[int], sizes: list[int]) -> list[int]:
    """Give each hash a slot: its low byte picks a table, and the rest where the search starts."""
    is_taken, slots = bytearray(sum(sizes)), []
    for value in hashes:
        step, table = divmod(value, _N_TABLES)
        while is_taken[slot := firsts[table] + step % sizes[table]]:
            step += 1
        is_taken[slot] = True
        slots.append(slot)
    return slots


def _hash(text: NDArray[np.uint8], lengths: NDArray[np.int64]) -> NDArray[np.uint32]:
    """Apply Bob Jenkins's lookup3 to all names at once. It reads blocks of three words."""
    n_blocks = -(-lengths // 12)
    runs = np.column_stack([lengths, 12 * n_blocks - lengths]).ravel()
    padded = np.zeros(12 * n_blocks.sum(), np.uint8)
    padded[np.tile([True, False], len(lengths)).repeat(runs)] = text
    blocks, ends = padded.view("<u4").reshape(-1, 3).T, n_blocks.cumsum()
    state = np.tile((0xDEADBEEF + lengths).astype(np.uint32), (3, 1))
    for left in range(n_blocks.max(initial=0), 1, -1):  # all blocks but each name's last
        some = np.flatnonzero(n_blocks >= left)
        a, b, c = mixed = state[:, some] + blocks[:, ends[some] - left]
        for bits in 4, 6, 8, 16, 19, 4:
            a[:] = (a - c) ^ _rotated(c, bits)
            c += b
            a, b, c = b, c, a
        state[:, some] = mixed
    a, b, c = state + blocks[:, ends - 1]
    for bits in 14, 11, 25, 16, 4, 14, 24:
        a, b, c = b, (c ^ b) - _rotated(b, bits), a
    return np.asarray(b)


def _rotated(words: NDArray[np.uint32], bits: int) -> NDArray[np.uint32]:
    return np.asarray(words << bits | words >> 32 - bits)
