"""Read the model file that CRFsuite writes, trusting none of it.

All numbers are little-endian. A header points to five chunks: the features with their weights, the
names of the labels and of the attributes, and the features that each label and attribute owns.
"""

import os
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave.formats import limits
from margrave.formats.files import StrPath
from margrave.formats.memory import require_weights

MAGIC = b"lCRF"
# Magic, size, kind, version, (unused), numbers of labels and attributes, and each chunk's place.
_HEADER = struct.Struct("<4sI4sI4x2I5I")
_CHUNK = struct.Struct("<4sII")  # its name, its size, and how many items it holds
_NAME = struct.Struct("<II")  # its number, and its length with the closing NUL
_FIRST_NAME = 24 + 256 * 8  # past a header and the places of hash tables
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])


class CRFsuiteModel(NamedTuple):
    labels: list[str]
    attributes: list[str]
    states: NDArray[np.float64]  # attributes × labels
    transitions: NDArray[np.float64]  # from × to


def read_crfsuite_model(path: StrPath, encoding: str = "utf-8") -> CRFsuiteModel:
    """Return a model's names and exact weights."""
    name = os.fspath(path)
    with open(path, "rb") as file:
        if file.read(len(MAGIC)) != MAGIC:
            raise ValueError(f"{name} is not a CRFsuite model")
        data = MAGIC + file.read()
    try:
        return _parse(data, encoding)
    except UnicodeDecodeError as error:
        raise ValueError(
            f"{name}: the name {error.object[:60]!r} is not {encoding}. Give the encoding of the "
            "training data, such as latin-1; or else the file is damaged"
        ) from None
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    except (ValueError, struct.error) as error:
        reason = error if isinstance(error, ValueError) else "it points past the end of its data"
        raise ValueError(f"{name}: this CRFsuite model cannot be used: {reason}") from None


def _parse(data: bytes, encoding: str) -> CRFsuiteModel:
    _, size, kind, version, n_labels, n_attributes, *places = _HEADER.unpack_from(data)
    if (kind, version) != (b"FOMC", 100):
        raise ValueError(f"its kind is {kind!r}, version {version}, not a first-order chain's")
    if size != len(data):
        raise ValueError(f"it should have {size} bytes, but has {len(data)}")
    if not n_labels:
        raise ValueError("it was trained on no data")
    limits.PAIRED_LABELS.check(n_labels)
    labels = _names(_chunk(data, places[1], b"CQDB")[0], n_labels, encoding)
    attributes = _names(_chunk(data, places[2], b"CQDB")[0], n_attributes, encoding)
    require_weights((n_attributes + n_labels) * n_labels)  # the file lists only those that are used
    chunk, count = _chunk(data, places[0], b"FEAT")
    if len(chunk) != _CHUNK.size + count * _FEATURE.itemsize:
        raise ValueError("its count of features is wrong")
    features = np.frombuffer(chunk, _FEATURE, count, _CHUNK.size)
    if (features["kind"] > 1).any() or not np.isfinite(features["weight"]).all():
        raise ValueError("a feature is of an unknown kind, or its weight is not finite")
    states = _table(features, 0, (n_attributes, n_labels), *_chunk(data, places[4], b"AFRF"))
    transitions = _table(features, 1, (n_labels, n_labels), *_chunk(data, places[3], b"LFRF"))
    return CRFsuiteModel(labels, attributes, states, transitions)


def _chunk(data: bytes, place: int, name: bytes) -> tuple[bytes, int]:
    found, size, count = _CHUNK.unpack_from(data, place)
    if found != name or place + size > len(data):
        raise ValueError(f"its {name.decode()} chunk is damaged")
    return data[place : place + size], count


def _names(chunk: bytes, count: int, encoding: str) -> list[str]:
    names, end = [], _FIRST_NAME
    for expected in range(count):
        number, length = _NAME.unpack_from(chunk, end)
        first, end = end + _NAME.size, end + _NAME.size + length
        if number != expected or chunk.find(0, first) != end - 1:
            raise ValueError(f"its name number {expected} is damaged")
        names.append(chunk[first : end - 1].decode(encoding))
    if len(set(names)) < count:
        raise ValueError("it lists a name twice")
    return names


def _table(features: Any, kind: int, shape: tuple[int, int], lists: bytes, n_lists: int) -> Any:
    """Return the weights of one kind of feature, if they agree with their owners' lists."""
    numbers = np.flatnonzero(features["kind"] == kind)
    sources, labels = (features[field][numbers].astype(np.int64) for field in ("source", "label"))
    if (sources >= shape[0]).any() or (labels >= shape[1]).any():
        raise ValueError("a feature has a label or an attribute that the model lacks")
    # After the places of the lists, each is a count and then the numbers of that many features.
    counts = np.bincount(sources, minlength=shape[0])
    expected = np.insert(numbers, counts.cumsum() - counts, counts).astype("<u4").tobytes()
    is_ordered = (np.diff(sources * shape[1] + labels) > 0).all()
    if not is_ordered or lists[_CHUNK.size + 4 * n_lists :] != expected:
        raise ValueError("its features disagree with its lists of them")
    table = np.zeros(shape)
    table[sources, labels] = features["weight"][numbers]
    return table
