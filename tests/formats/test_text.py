import codecs
import gzip
import io
import lzma
import sys

import pytest

from margrave.formats.text import read_text

pytestmark = pytest.mark.filterwarnings("error")

TEXT = "Málaga\tB-LOC\n€\tO\n\nniño\tO\n"


@pytest.fixture
def read(tmp_path):
    def read(data, *args, **options):
        (tmp_path / "data.txt").write_bytes(data)
        return read_text(tmp_path / "data.txt", *args, **options)

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_marked_files_read_as_the_clean_one(read, encoding, line_end, pack):
    assert read(pack(("\ufeff" + TEXT.replace("\n", line_end)).encode(encoding))) == TEXT


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "cp1252"),
        ("a\x81é O\n", "latin-1"),
        (TEXT, "utf-16-le"),
        (TEXT, "utf-16-be"),
        ("一\t一\n一一\t一\n", "utf-16-le"),  # its NULs are mostly on the big-endian side
    ],
)
def test_a_guess_is_announced_and_a_given_encoding_is_not(read, text, encoding):
    with pytest.warns(UserWarning, match=f"data.txt is not UTF-8.* read as {encoding}"):
        assert read(text.encode(encoding)) == text
    assert read(text.encode(encoding), encoding) == text


def test_fallback_applies_only_to_what_is_not_utf8(read):
    text = "Москва B-LOC\n"
    assert read(text.encode(), fallback="cp1251") == text
    with pytest.warns(UserWarning, match="cp1251"):
        assert read(text.encode("cp1251"), fallback="cp1251") == text


def test_unicode_line_separators_are_not_line_ends(read):
    text = "a\x85b\u2028c\x0c O\n"
    assert read(text.encode()) == text


def test_marks_of_joined_files_are_dropped(read):
    assert read((codecs.BOM_UTF8 + TEXT.encode()) * 2 + b"\x1a") == TEXT * 2


def test_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(TEXT.encode()))))
    assert read_text("-") == TEXT


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (TEXT.encode() + b"caf\xe9 O\n", None, "line 5: byte 0xe9 is not valid utf-8"),
        (b"a O\r\xe9 O\r", "ascii", "line 2"),
        (b"a O\n", "klingon", "unknown encoding"),
        (gzip.compress(TEXT.encode())[:-5], None, "damaged gzip"),
        (lzma.compress(TEXT.encode()), None, "xz"),
        (b"PK\x03\x04\x14\x00", None, "spreadsheet"),
        (b"\x7fELF\x02\x01\x01\x00\x00\x00\n\x00", None, "not a text file"),
        (b"a O\nb\x00 O\nc O\n", None, "not a text file"),
    ],
)
def test_unreadable_files_are_refused_with_the_cause(read, data, encoding, message):
    with pytest.raises(ValueError, match=message):
        read(data, encoding)


@pytest.mark.parametrize("padding", ["", "x"])
def test_a_stray_nul_beside_a_separator_is_not_utf16(read, padding):
    with pytest.raises(ValueError, match="holds NUL bytes"):
        read((padding + "Paris\0\tB-LOC\n" + "word\tO\n" * 101).encode())
