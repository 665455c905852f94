import gzip
import hashlib
import io
import json
import struct
import time
import zlib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from margrave.formats import limits
from margrave.formats.model_file import read_model, write_model

DTYPES = hnp.boolean_dtypes() | hnp.integer_dtypes() | hnp.unsigned_integer_dtypes()
ARRAYS = hnp.arrays(DTYPES | hnp.floating_dtypes(), hnp.array_shapes(min_dims=0, min_side=0))
KEYS = st.sampled_from(["dict", "array", "shape"]) | st.text()
STATES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text() | ARRAYS,
    lambda inner: st.lists(inner) | st.dictionaries(KEYS, inner),
    max_leaves=12,
)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("models") / "m.margrave"


def sealed(body, version=1):
    """A file with a valid checksum, built from docs/model-file.md alone."""
    data = b"\x89MARGRAVE\r\n\x1a" + struct.pack("<IQ", version, len(body)) + body
    return data + hashlib.sha256(data).digest()


def forged(outline, arrays=b""):
    text = outline if isinstance(outline, bytes) else json.dumps(outline).encode()
    return sealed(gzip.compress(struct.pack("<Q", len(text)) + text + arrays, mtime=0))


def assert_same(loaded, saved):
    assert type(loaded) is type(saved)
    if isinstance(saved, np.ndarray):
        assert (loaded.dtype, loaded.shape) == (saved.dtype.newbyteorder("="), saved.shape)
        assert loaded.tobytes() == saved.astype(loaded.dtype).tobytes()
        assert loaded.flags.writeable
        assert loaded.flags.c_contiguous
    elif isinstance(saved, dict):
        assert list(loaded) == list(saved)
        assert_same(list(loaded.values()), list(saved.values()))
    elif isinstance(saved, list):
        for pair in zip(loaded, saved, strict=True):
            assert_same(*pair)
    else:
        assert repr(loaded) == repr(saved)


def assert_refused(path, data, cause=""):
    path.write_bytes(data)
    with pytest.raises(ValueError, match=rf"m\.margrave: .*{cause}"):
        read_model(path)


@given(state=STATES)
def test_any_state_comes_back_exactly(path, state):
    write_model(path, state)
    assert_same(read_model(path), state)


def test_awkward_values_come_back_exactly(path):
    grid = np.arange(24.0).reshape(4, 6)
    state = {
        "a\0\n:": ["\ud83d\ude00", "😀", {"array": "bool", "shape": [1]}, {"dict": {}}],
        "arrays": [np.array([0.0, -0.0, np.nan, -np.inf, 5e-324]), grid.T, grid[::2, ::-3]],
        "swapped": grid.astype(">f4"),
    }
    write_model(path, state)
    assert_same(read_model(path), state)


def test_an_open_file_serves_as_a_path_does(path):
    state, file = {"w": np.eye(3)}, io.BytesIO()
    write_model(file, state)
    write_model(path, state)
    assert file.getvalue() == path.read_bytes()
    assert_same(read_model(io.BytesIO(file.getvalue())), state)
    with pytest.raises(ValueError, match="cut short"):
        read_model(io.BytesIO(file.getvalue()[:-1]))


def test_tuples_and_numpy_scalars_become_plain(path):
    write_model(path, (np.int64(3), np.float32(0.5), np.str_("a"), np.True_))
    assert_same(read_model(path), [3, 0.5, "a", True])


def test_zero_weights_take_almost_no_room(path):
    rng = np.random.default_rng(0)
    weights = np.where(rng.random((30_001, 24)) < 0.07, rng.normal(size=(30_001, 24)), 0)
    write_model(path, weights)
    assert_same(read_model(path), weights)
    assert path.stat().st_size < 1.1 * weights[weights != 0].nbytes


def test_bytes_do_not_depend_on_the_clock_or_the_name(tmp_path, monkeypatch):
    write_model(tmp_path / "a", {"w": np.eye(3)})
    monkeypatch.setattr(time, "time", lambda: 1e9)
    write_model(tmp_path / "b", {"w": np.eye(3)})
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


def test_the_documented_layout_is_read(path):
    outline = {"dict": {"w": {"array": "uint16", "shape": [3]}}}
    path.write_bytes(forged(outline, bytes([0b1010_0000, 0x02, 0x04, 0x01, 0x03])))
    assert_same(read_model(path), {"w": np.array([0x0102, 0, 0x0304], np.uint16)})


def test_packed_and_stored_runs_make_one_gzip_stream(path):
    rng = np.random.default_rng(0)
    state = [np.arange(5), rng.random(300_000) * rng.integers(2, size=300_000), np.arange(9_000)]
    write_model(path, state)
    assert_same(read_model(path), state)
    unpacker = zlib.decompressobj(wbits=31)  # which stops at the first stream's end
    content = unpacker.decompress(path.read_bytes()[24:-32])
    assert (unpacker.eof, unpacker.unused_data) == (True, b"")
    path.write_bytes(sealed(gzip.compress(content, 1)))
    assert_same(read_model(path), state)


def test_every_cut_and_every_altered_byte_is_refused(path):
    write_model(path, {"w": np.eye(3)})
    data = path.read_bytes()
    for i in range(len(data)):
        assert_refused(path, data[:i], "cut short" if i else "not a Margrave model")
        assert_refused(path, data[:i] + bytes([data[i] ^ 1]) + data[i + 1 :])
    assert_refused(path, data + b"\n", "altered")


EMPTY_BODY = gzip.compress(struct.pack("<Q", 2) + b"[]")
BAD_FILES = {
    "not a Margrave model": b"word NN B-NP\n",
    "version 2, newer": sealed(b"", version=2),
    "version 0": sealed(b"", version=0),
    "gzip": sealed(b"plain"),
    "outline's size": sealed(gzip.compress(struct.pack("<Q", 2**60))),
    "too deep": forged(b"[" * 200_000),
    "depth of nesting": forged(b"[" * 50 + b"]" * 50),
    "neither a dict nor": forged({"array": 3}),
    "unknown type": forged({"array": "object", "shape": [1]}),
    r"not a list of sizes: \[-1\]": forged({"array": "int8", "shape": [-1]}),
    "number of axes": forged({"array": "int8", "shape": [1] * 99}),
    "arrays' size": forged({"array": "float64", "shape": [10**9, 10**9]}),
    "less data": forged({"array": "float64", "shape": [10**8]}),
    "neither 0 nor 1": forged({"array": "bool", "shape": [1]}, b"\x80\x02"),
    "data follows": forged([], b"x"),
    "follows the last": sealed(EMPTY_BODY + b"x"),
    "no end": sealed(EMPTY_BODY[:-1]),
    "incorrect data check": sealed(EMPTY_BODY[:-8] + bytes(8)),
}


@pytest.mark.parametrize("cause", BAD_FILES)
def test_bad_files_name_their_cause(path, cause):
    assert_refused(path, BAD_FILES[cause], cause)


@given(shape=st.lists(st.integers(-1, 9) | st.integers() | st.floats()), data=st.binary())
def test_forged_arrays_load_as_declared_or_are_refused(path, shape, data):
    path.write_bytes(forged({"array": "int16", "shape": shape}, data))
    try:
        as_expected = read_model(path).shape == tuple(shape)
    except ValueError as error:
        as_expected = path.name in str(error)
    assert as_expected


@pytest.mark.parametrize("state", [{1: 2}, {"a"}, b"a", np.array(["a"]), np.array([None])])
def test_what_cannot_come_back_is_not_written(path, state):
    write_model(path, "earlier")
    with pytest.raises(TypeError, match="cannot hold"):
        write_model(path, [state])
    assert read_model(path) == "earlier"


def test_writing_and_reading_share_their_limits(path, monkeypatch):
    cycle = []
    cycle.append(cycle)
    with pytest.raises(ValueError, match="depth of nesting"):
        write_model(path, cycle)
    state = [np.zeros(10), np.zeros(10)]
    write_model(path, state)
    monkeypatch.setattr(limits, "ARRAY_BYTES", limits.ARRAY_BYTES._replace(most=100))
    assert_refused(path, path.read_bytes(), "over the limit")
    with pytest.raises(ValueError, match="over the limit"):
        write_model(path, state)
