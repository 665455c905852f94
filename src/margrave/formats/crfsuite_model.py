"""Write CRFsuite's model file, and read it, trusting none of it.

All numbers are little-endian. A header points to five chunks: the features with their weights, the
names of the labels and of the attributes, and the features that each label and attribute owns.
"""

import os
import struct
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave.formats import cqdb, limits
from margrave.formats.files import StrPath, atomic_write

MAGIC = b"lCRF"
_KIND = b"FOMC", 100  # a first-order Markov chain, and the version
# Magic, size, kind, version, (unused), numbers of labels and attributes, and each chunk's place.
_HEADER = struct.Struct("<4sI4sI4x2I5I")
_CHUNK = struct.Struct("<4sII")  # its name, its size, and how many items it holds
_FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4"), ("label", "<u4"), ("weight", "<f8")])


class CRFsuiteModel(NamedTuple):
    labels: list[str]
    attributes: list[str]
    cells: NDArray[np.int64]  # of attributes × labels that have weights, in order
    states: NDArray[np.float64]  # those weights
    transitions: NDArray[np.float64]  # from × to


def read_crfsuite_model(path: StrPath, encoding: str = "utf-8") -> CRFsuiteModel:
    """Return a model's names and exact weights."""
    with open(path, "rb") as file:
        data = file.read(len(MAGIC))
        data += file.read() if data == MAGIC else b""
    return parse_crfsuite_model(data, os.fspath(path), encoding)


def parse_crfsuite_model(data: bytes, name: str, encoding: str = "utf-8") -> CRFsuiteModel:
    """Do the same for a file's content, which errors call by this name."""
    if not data.startswith(MAGIC):
        raise ValueError(f"{name} is not a CRFsuite model")
    try:
        return _parse(data, encoding)
    except UnicodeDecodeError as error:
        text = error.object[error.object.rfind(0, 0, error.start) + 1 :][:60].partition(b"\0")[0]
        raise ValueError(
            f"{name}: the name {text!r} is not {encoding}. Give the encoding of the "
            "training data, such as latin-1; or else the file is damaged"
        ) from None
    except LookupError:
        raise ValueError(f"unknown encoding {encoding!r}") from None
    except (ValueError, struct.error) as error:
        reason = error if isinstance(error, ValueError) else "it points past the end of its data"
        raise ValueError(f"{name}: this CRFsuite model cannot be used: {reason}") from None


def describe_header(data: bytes) -> dict[str, str]:
    """Return the header of a sound file, as CRFsuite's dump spells it."""
    magic, size, kind, version, n_labels, n_attributes, *places = _HEADER.unpack_from(data)
    names = "magic size type version num_features num_labels num_attrs off_features off_labels "
    names += "off_attrs off_labelrefs off_attrrefs"
    values = magic.decode(), size, kind.decode(), version, 0, n_labels, n_attributes
    return dict(zip(names.split(), [*map(str, values), *map("0x{:X}".format, places)], strict=True))


def write_crfsuite_model(path: StrPath, model: CRFsuiteModel) -> None:
    """Write the file as CRFsuite would. An existing one is replaced only once it is whole."""
    n_labels, n_attributes, n_states = len(model.labels), len(model.attributes), len(model.cells)
    pairs = np.flatnonzero(model.transitions)
    features = np.zeros(n_states + len(pairs), _FEATURE)
    features["kind"][n_states:] = 1
    features["source"], features["label"] = np.divmod(np.append(model.cells, pairs), n_labels)
    features["weight"] = np.append(model.states, model.transitions.flat[pairs])

    data, places = bytearray(_HEADER.size), [_HEADER.size]
    data += _CHUNK.pack(b"FEAT", _CHUNK.size + features.nbytes, len(features)) + features.tobytes()
    for names in model.labels, model.attributes:
        places.append(len(data))
        data += cqdb.write_names(names)
    data += bytes(-len(data) % 4)
    for name, kind, n_owners, n_spare in (b"LFRF", 1, n_labels, 2), (b"AFRF", 0, n_attributes, 0):
        places.append(len(data))
        lists, starts = _lists(features, kind, n_owners)
        ahead = _CHUNK.size + 4 * (n_owners + n_spare)
        data += _CHUNK.pack(name, ahead + len(lists), n_owners + n_spare)
        data += np.pad(places[-1] + ahead + starts, (0, n_spare)).astype("<u4").tobytes() + lists
    _HEADER.pack_into(data, 0, MAGIC, len(data), *_KIND, n_labels, n_attributes, *places)
    with atomic_write(path) as file:
        file.write(data)


def _parse(data: bytes, encoding: str) -> CRFsuiteModel:
    _, size, kind, version, n_labels, n_attributes, *places = _HEADER.unpack_from(data)
    if (kind, version) != _KIND:
        raise ValueError(f"its kind is {kind!r}, version {version}, not a first-order chain's")
    if size != len(data):
        raise ValueError(f"it should have {size} bytes, but has {len(data)}")
    if not n_labels:
        raise ValueError("it was trained on no data")
    limits.PAIRED_LABELS.check(n_labels)
    labels = cqdb.read_names(_chunk(data, places[1], cqdb.NAME)[0], n_labels, encoding)
    attributes = cqdb.read_names(_chunk(data, places[2], cqdb.NAME)[0], n_attributes, encoding)
    chunk, count = _chunk(data, places[0], b"FEAT")
    if len(chunk) != _CHUNK.size + count * _FEATURE.itemsize:
        raise ValueError("its count of features is wrong")
    features = np.frombuffer(chunk, _FEATURE, count, _CHUNK.size)
    if (features["kind"] > 1).any() or not np.isfinite(features["weight"]).all():
        raise ValueError("a feature is of an unknown kind, or its weight is not finite")
    states = _cells(features, 0, (n_attributes, n_labels), *_chunk(data, places[4], b"AFRF"))
    transitions = np.zeros((n_labels, n_labels))
    transitions.put(*_cells(features, 1, transitions.shape, *_chunk(data, places[3], b"LFRF")))
    return CRFsuiteModel(labels, attributes, *states, transitions)


def _chunk(data: bytes, place: int, name: bytes) -> tuple[memoryview, int]:
    found, size, count = _CHUNK.unpack_from(data, place)
    if found != name or place + size > len(data):
        raise ValueError(f"its {name.decode()} chunk is damaged")
    return memoryview(data)[place : place + size], count


def _cells(
    features: Any, kind: int, shape: tuple[int, ...], lists: memoryview, n_lists: int
) -> tuple[Any, Any]:
    """Return the cells and weights of one kind of feature, if they agree with their lists."""
    is_own = features["kind"] == kind
    sources, labels = (features[field][is_own].astype(np.int64) for field in ("source", "label"))
    if (sources >= shape[0]).any() or (labels >= shape[1]).any():
        raise ValueError("a feature has a label or an attribute that the model lacks")
    cells, given = sources * shape[1] + labels, bytes(lists[_CHUNK.size + 4 * n_lists :])
    if (np.diff(cells) <= 0).any() or given != _lists(features, kind, shape[0])[0]:
        raise ValueError("its features disagree with its lists of them")
    return cells, features["weight"][is_own]


def _lists(features: Any, kind: int, n_owners: int) -> tuple[bytes, Any]:
    """Return the owners' lists, each a count and that many features, and where each list starts."""
    numbers = np.flatnonzero(features["kind"] == kind)
    counts = np.bincount(features["source"][numbers], minlength=n_owners)
    firsts = counts.cumsum() - counts
    lists = np.insert(numbers.astype("<u4"), firsts, counts)
    return lists.tobytes(), 4 * (firsts + np.arange(n_owners))
