"""The model file: a checksummed container for nested JSON values and NumPy arrays.

The layout is described in docs/model-file.md. This module vouches for the container only: what
the values mean, and whether they fit each other, is for the caller to check.
"""

import hashlib
import io
import itertools
import json
import math
import os
import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import Any, BinaryIO, cast

import numpy as np
from numpy.typing import NDArray

from margrave._jit.simd import LANES
from margrave.formats import limits
from margrave.formats.files import StrPath, atomic_write
from margrave.formats.memory import NoRoomError, require_memory

MAGIC = b"\x89MARGRAVE\r\n\x1a"
VERSION = 1

_HEADER = struct.Struct("<12sIQ")  # magic, version, size of the body
_SIZE = struct.Struct("<Q")
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\x04\xff"  # deflate, with no name, time or system
_GZIP_TRAILER = struct.Struct("<II")  # CRC-32, and the unpacked size
_CHECKSUM_BYTES = 32
_CONTAINER_BYTES = 56
_BLOCK = 2**18  # entries packed at a time, so that scratch memory stays small
_PIECE = 2**16  # bytes read at a time
_CACHE_LINE = 64
_LONG_RUN = 2**12  # bytes that are packed apart from their neighbours
_WORTH_PACKING = 0.8  # the ratio of packed to unpacked size
_SCALARS = {type(None), bool, int, float, str}
_DTYPES = {"bool", "float16", "float32", "float64"} | {
    f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)
}


class _Room(np.ndarray[Any, Any]):
    """The memory of an array that was read: enough to align it, and to add a spare vector."""


def write_model(target: StrPath | BinaryIO, state: Any, is_tight: bool = False) -> None:
    """Write nested dicts and lists of JSON values and real or boolean arrays.

    `target` is an open binary file, or a path, which is replaced atomically. Tuples are stored as
    lists, and NumPy scalars as Python's. A file that `is_tight` is smaller, and slower to write.
    """
    body = _pack(state, is_tight)
    header = _HEADER.pack(MAGIC, VERSION, len(body))
    parts = [header, body, _checksum(header, [body])]
    if hasattr(target, "writelines"):
        target.writelines(parts)
    else:
        with atomic_write(target) as file:
            file.writelines(parts)


def read_model(source: StrPath | BinaryIO) -> Any:
    """Return the state that `write_model` wrote, from a path or the rest of an open binary file.

    A fault raises `ValueError`, which names the path if there is one.
    """
    if hasattr(source, "read"):
        return _unpack(_open_body(cast(BinaryIO, source)))
    with open(source, "rb") as file:
        try:
            return read_model(file)
        except ValueError as error:
            raise ValueError(f"{os.fspath(source)}: {error}") from None


def padded_in_place(array: NDArray[Any]) -> NDArray[Any] | None:
    """Return an array from `read_model` with a spare vector of zeros; None for any other array."""
    return _place_in(array.base, array.size + LANES) if isinstance(array.base, _Room) else None


def _place_in(room: _Room, shape: Any) -> NDArray[Any]:
    return np.ndarray(shape, room.dtype, room, -room.ctypes.data % _CACHE_LINE)


def _checksum(header: bytes, body: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256(header)
    for piece in body:
        digest.update(piece)
    return digest.digest()


def _blocks(array: NDArray[Any]) -> Iterator[NDArray[Any]]:
    """Yield views of a contiguous array as unsigned integers, where -0.0 is not a zero."""
    bits = array.reshape(-1).view(f"u{array.itemsize}")
    return (bits[start : start + _BLOCK] for start in range(0, bits.size, _BLOCK))


def _pack(state: Any, is_tight: bool) -> bytes:
    arrays: list[NDArray[Any]] = []
    text = json.dumps(_outline(state, arrays, 0), ensure_ascii=False, separators=(",", ":"))
    outline = text.encode("utf-8", "surrogatepass")
    limits.OUTLINE_BYTES.check(len(outline))
    limits.ARRAY_BYTES.check(sum(a.nbytes for a in arrays))
    runs = itertools.chain.from_iterable(map(_runs, arrays))
    return _gzip(itertools.chain([_SIZE.pack(len(outline)), outline], runs), is_tight)


def _runs(array: NDArray[Any]) -> Iterator[bytes]:
    """Yield each block's bitmap, then its bytes by rank, so that exponents lie side by side."""
    for block in _blocks(np.ascontiguousarray(array, dtype=array.dtype.name)):
        present = block != 0
        values = block.compress(present).astype(f"<u{block.itemsize}", copy=False)
        yield np.packbits(present).tobytes()
        yield from (
            plane.tobytes() for plane in values.view(np.uint8).reshape(-1, block.itemsize).T
        )


def _gzip(runs: Iterable[bytes], is_tight: bool) -> bytes:
    """Make one gzip stream, which stores the runs that barely pack, as a weight's low bytes.

    Those then load ten times faster. `gzip` itself has one level for a whole stream.
    """
    parts, crc, size = [_GZIP_HEADER], 0, 0
    for is_long, group in itertools.groupby(runs, lambda run: len(run) >= _LONG_RUN):
        for run in group if is_long else [b"".join(group)]:
            if is_tight:  # a search for repeats only harms bytes that are independent
                packed = min(_deflate(run, 9), _deflate(run, 9, zlib.Z_HUFFMAN_ONLY), key=len)
            elif len(packed := _deflate(run, 1)) > _WORTH_PACKING * len(run):
                packed = _deflate(run, 0)
            parts.append(packed)
            crc, size = zlib.crc32(run, crc), size + len(run)
    last_block = zlib.compress(b"", wbits=-zlib.MAX_WBITS)
    return b"".join([*parts, last_block, _GZIP_TRAILER.pack(crc, size % 2**32)])


def _deflate(data: bytes, level: int, strategy: int = zlib.Z_DEFAULT_STRATEGY) -> bytes:
    """Return blocks that end on a byte, so that others can follow."""
    packer = zlib.compressobj(level, wbits=-zlib.MAX_WBITS, strategy=strategy)
    return packer.compress(data) + packer.flush(zlib.Z_SYNC_FLUSH)


def _outline(value: Any, arrays: list[NDArray[Any]], depth: int) -> Any:
    """Return `value` as plain JSON, moving its arrays to `arrays`."""
    limits.NESTING.check(depth)
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        if _is_flat(value):
            return value
        return [_outline(item, arrays, depth + 1) for item in value]
    if isinstance(value, dict):
        if not all(isinstance(key, str) for key in value):
            raise TypeError("a model file cannot hold a dict whose keys are not strings")
        return {"dict": {key: _outline(item, arrays, depth + 1) for key, item in value.items()}}
    if isinstance(value, np.ndarray):
        if value.dtype.name not in _DTYPES:
            raise TypeError(f"a model file cannot hold an array of type {value.dtype}")
        arrays.append(value)
        return {"array": value.dtype.name, "shape": value.shape}
    raise TypeError(f"a model file cannot hold a value of type {type(value).__name__}")


def _is_flat(items: list[Any] | tuple[Any, ...]) -> bool:
    """Tell whether a list, such as a long vocabulary, can skip the walk over its items."""
    return set(map(type, items)) <= _SCALARS


class _Body:
    """The next bytes of a file, read as they are needed so that a large model is held only once."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self.file, self.left = file, size

    def read(self) -> bytes:
        data = self.file.read(min(_PIECE, self.left))
        self.left -= len(data)
        return data


class _Unpacked:
    """A body's content. `gzip.GzipFile` takes twice as long, as it unpacks 8 kB at a time."""

    def __init__(self, body: _Body) -> None:
        self.body, self.unpacker = body, zlib.decompressobj(16 + zlib.MAX_WBITS)

    def take(self, size: int) -> bytes:
        if len(data := self._read(size)) < size:
            raise ValueError("it holds less data than it declares")
        return data

    def require_end(self) -> None:
        if self._read(1) or self.unpacker.unused_data or self.body.left:
            raise ValueError("data follows the last array")

    def _read(self, size: int) -> bytes:
        pieces = []
        while size and not self.unpacker.eof:
            packed = self.unpacker.unconsumed_tail or self.body.read()
            pieces.append(piece := self.unpacker.decompress(packed, size))
            if not (packed or piece or self.unpacker.eof):
                raise ValueError("its gzip stream has no end")
            size -= len(piece)
        return b"".join(pieces)


def _open_body(file: BinaryIO) -> _Body:
    header = file.read(_HEADER.size)
    if not header or not MAGIC.startswith(header[: len(MAGIC)]):
        from margrave.formats import crfsuite_model

        if header.startswith(crfsuite_model.MAGIC):
            raise ValueError("this is CRFsuite's model file; convert it with 'margrave import'")
        raise ValueError("not a Margrave model file")
    if len(header) < _HEADER.size:
        raise ValueError("the model file is cut short")
    _, version, size = _HEADER.unpack(header)
    if version > VERSION:
        raise ValueError(
            f"the model file has format version {version}, newer than this Margrave reads "
            f"({VERSION}); upgrade Margrave"
        )
    file = file if file.seekable() else io.BytesIO(file.read())
    start = file.tell()
    checksum = _checksum(header, iter(_Body(file, size).read, b""))
    if len(rest := file.read(_CHECKSUM_BYTES + 1)) < _CHECKSUM_BYTES:
        raise ValueError("the model file is cut short")
    if rest != checksum:
        raise ValueError("the model file is damaged or altered: its checksum does not match")
    if version < 1:
        raise ValueError("the model file is malformed: there is no format version 0")
    file.seek(start)
    return _Body(file, size)


def _unpack(body: _Body) -> Any:
    # Anyone can compute a checksum, so the body is still not trusted.
    try:
        stream = _Unpacked(body)
        (size,) = _SIZE.unpack(stream.take(_SIZE.size))
        state = _Restorer(stream).restore(_read_outline(stream, size), 0)
        stream.require_end()
        return state
    except RecursionError:
        raise ValueError("the model file is malformed: its nesting is too deep") from None
    except NoRoomError:
        raise
    except MemoryError:
        raise ValueError("the model is too large for the memory available") from None
    except zlib.error as error:
        raise ValueError(f"the model file is malformed: its gzip stream fails ({error})") from None
    except ValueError as error:
        raise ValueError(f"the model file is malformed: {error}") from None


def _read_outline(stream: _Unpacked, size: int) -> Any:
    limits.OUTLINE_BYTES.check(size)
    require_memory(2 * size, "the model")
    text = stream.take(size).decode("utf-8", "surrogatepass")
    # Three characters make an empty list, which takes twenty times their room.
    require_memory(_CONTAINER_BYTES * (text.count("[") + text.count("{")), "the model")
    return json.loads(text)


class _Restorer:
    """Turns an outline back into a state, reading each array from the stream as it is met."""

    def __init__(self, stream: _Unpacked) -> None:
        self.stream = stream
        self.array_bytes = 0

    def restore(self, node: Any, depth: int) -> Any:
        limits.NESTING.check(depth)
        match node:
            case list() if not _is_flat(node):
                return [self.restore(item, depth + 1) for item in node]
            case {"dict": dict(items)}:
                return {key: self.restore(item, depth + 1) for key, item in items.items()}
            case {"array": str(dtype), "shape": list(shape)}:
                return self._read_array(dtype, shape)
            case dict():
                raise ValueError(f"an object is neither a dict nor an array: {node!r:.60}")
        return node

    def _read_array(self, dtype: str, shape: list[Any]) -> NDArray[Any]:
        if not all(type(size) is int and 0 <= size < 2**63 for size in shape):
            raise ValueError(f"an array's shape is not a list of sizes: {shape!r:.60}")
        if dtype not in _DTYPES:
            raise ValueError("an array has an unknown type")
        limits.AXES.check(len(shape))
        self.array_bytes += math.prod(shape) * np.dtype(dtype).itemsize
        limits.ARRAY_BYTES.check(self.array_bytes)
        require_memory(self.array_bytes, "the model")
        n_spare = LANES + _CACHE_LINE
        room = _Room(math.prod(shape) + n_spare, dtype)
        room[-n_spare:], array = 0, _place_in(room, shape)
        for block in _blocks(array):
            bitmap = self._read_bytes((block.size + 7) // 8)
            present = np.unpackbits(bitmap, count=block.size).view(bool)
            count = int(np.count_nonzero(present))
            planes = self._read_bytes(count * block.itemsize).reshape(block.itemsize, -1)
            if dtype == "bool" and (planes > 1).any():
                raise ValueError("a boolean is neither 0 nor 1")
            values = np.stack(list(planes), axis=1).view(f"<u{block.itemsize}").reshape(-1)
            if count == block.size:
                block[:] = values
            else:
                block[:] = 0
                block[present.nonzero()] = values
        return array

    def _read_bytes(self, size: int) -> NDArray[np.uint8]:
        return np.frombuffer(self.stream.take(size), np.uint8)
