import bz2
import codecs
import gzip
import io
import lzma
import sys
import zipfile

import pytest

from margrave.formats.text import decode_file, read_text

pytestmark = pytest.mark.filterwarnings("error")

TEXT = "Málaga\tB-LOC\n€\tO\n\nniño\tO\n"


@pytest.fixture
def read(tmp_path):
    def read(data, *args, **options):
        (tmp_path / "data.txt").write_bytes(data)
        return read_text(tmp_path / "data.txt", *args, **options)

    return read


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, lzma.compress])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_marked_files_read_as_the_clean_one(read, encoding, line_end, pack):
    assert read(pack(("\ufeff" + TEXT.replace("\n", line_end)).encode(encoding))) == TEXT


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_unicode_needs_no_mark(read, encoding):
    assert read(TEXT.encode(encoding)) == TEXT


@pytest.mark.parametrize("text", ["", "a", "é", "Zoë\n", "MZ O\n", "+AGE- O\n", "東京 O"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_tiny_unicode_files(read, text, encoding):
    assert read(text.encode(encoding)) == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (TEXT, "cp1252"),
        ("à O\n", "cp1252"),
        ("“½” – 5 °C", "cp1252"),
        ("1,naïve\n2,red\n" * 1000, "cp1252"),
        ("word O\n" * 50_000 + "café O\n", "cp1252"),
        ("INFORMAÇÃO O\nda O\nsituação O\n", "cp1252"),
        ("größer,1\nFüße,2\n" * 50, "cp1252"),
        ("a\x81 O\nMálaga O\nniño O\n", "iso8859-1"),
    ],
    ids=lambda value: value[:9],
)
def test_a_guess_is_announced_and_a_given_encoding_is_not(read, text, encoding):
    with pytest.warns(UserWarning, match=f"data.txt is not UTF-8.* read as {encoding}"):
        assert read(text.encode(encoding)) == text
    assert read(text.encode(encoding), encoding) == text


JAPANESE = "東京 は 日本 の 首都 で 、 多く の 人 が 毎日 電車 で 会社 に 通って います 。"
EAST_ASIAN = [
    (JAPANESE, "shift_jis"),
    (JAPANESE, "euc_jp"),
    ("北京 是 中国 的 首都 ， 我们 每天 都 在 这里 工作 和 学习 。", "gbk"),
    ("서울 은 한국 의 수도 이고 많은 사람 들이 매일 여기 에서 일을 합니다", "euc_kr"),
]


@pytest.mark.parametrize(("words", "encoding"), EAST_ASIAN, ids=[name for _, name in EAST_ASIAN])
def test_east_asian_encodings_are_found_and_can_be_remembered(tmp_path, words, encoding):
    text = words.replace(" ", "\tO\n") + "\tO\n"
    (path := tmp_path / "data").write_bytes(text.encode(encoding))
    with pytest.warns(UserWarning, match="not UTF-8"):
        decoded = decode_file(path)
    assert decoded.text == text
    path.write_bytes(text[:2].encode(encoding))  # too little to tell by
    with pytest.warns(UserWarning, match=decoded.encoding):
        assert read_text(path, fallback=decoded.encoding) == text[:2]


RUSSIAN = "Москва стоит на реке , и каждый день здесь работает много людей"
CODE_PAGES = [
    ("臺北 是 一個 很 大 的 城市 ， 我們 每天 都 在 這裡 工作 和 學習 。", "big5"),
    ("上海 是 一个 很 大 的 城市 ， 我们 每天 都 在 这里 工作 和 学习 。", "gbk"),
    *((RUSSIAN, encoding) for encoding in ("cp1251", "koi8-r", "cp866", "iso8859-5")),
    ("Η Αθήνα είναι μια μεγάλη πόλη και πολλοί άνθρωποι εργάζονται εδώ", "cp1253"),
    ("Çocuklar bugün dışarıda değil çünkü yağmur başladı ve hava çok soğuk", "cp1254"),
    ("Dzień był piękny , więc poszliśmy nad rzekę , żeby zobaczyć łódź", "cp1250"),
    ("Följande rättigheter är för värdefulla att läsa", "cp1252"),  # valid as Big5
    ("“ perché è così ” può già £", "cp1252"),
]


@pytest.mark.parametrize("n_plain", [0, 20_000])
@pytest.mark.parametrize(("words", "encoding"), CODE_PAGES, ids=[name for _, name in CODE_PAGES])
def test_code_pages_are_found_wherever_their_text_begins(read, words, encoding, n_plain):
    text = "1\tO\n" * n_plain + words.replace(" ", "\tO\n") + "\tO\n"
    with pytest.warns(UserWarning, match="not UTF-8"):
        assert read(text.encode(encoding)) == text


def test_too_little_text_is_an_error_that_shows_the_readings(read):
    with pytest.raises(ValueError, match=r"cp1252 \('äà'\), .*cp1251 \('да'\).* --encoding"):
        read("да O\n".encode("cp1251"))
    assert read("да O\n".encode("cp1251"), "cp1251") == "да O\n"


@pytest.mark.parametrize("words", [words for words, _ in EAST_ASIAN[1:]], ids=["ja", "zh", "ko"])
def test_east_asian_utf8_that_lost_any_one_byte_is_an_error(read, words):
    data = (words.replace(" ", "\tO\n") + "\tO\n").encode()
    for at in (at for at in range(0, len(data), 4) if data[at] > 127):
        with pytest.raises(ValueError, match="is not valid utf-8"):
            read(data[:at] + data[at + 1 :])


@pytest.mark.parametrize("rows", [b"a O\n", b"\n"])
def test_a_small_file_that_unpacks_to_millions_of_rows_is_refused(read, rows):
    with pytest.raises(ValueError, match=r"ratio of unpacked .* unpack the file first"):
        read(gzip.compress(rows * (2**20 // len(rows))) * 200)


def test_the_spanish_corpus_is_recognised(data_dir):
    path = data_dir / "conll2002/esp.testa.gz"
    with pytest.warns(UserWarning, match="not UTF-8"):
        assert read_text(path) == gzip.decompress(path.read_bytes()).decode("latin-1")


@pytest.mark.parametrize("word", ["café", "größer", "Łódź", "Привет", "東京", "😀", "“x”", "à"])
@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("encoding", [None, "utf-8"])
def test_damaged_utf8_is_an_error_that_names_the_line(read, word, separator, encoding):
    data = f"a{separator}O\n{word}{separator}O\n".encode() + b"caf\xe9 O\n"
    with pytest.raises(ValueError, match="line 3: byte 0xe9 is not valid utf-8"):
        read(data, encoding)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-32"])
def test_a_mark_overrides_a_given_encoding(read, encoding):
    assert read(TEXT.encode(encoding), "latin-1") == TEXT


def test_control_characters_do_not_make_a_file_binary(read):
    assert read("\x1b[2J é\x07\n".encode()) == "\x1b[2J é\x07\n"


def test_a_name_does_not_make_a_file_compressed(tmp_path):
    (tmp_path / "data.gz").write_bytes(TEXT.encode())
    assert read_text(tmp_path / "data.gz") == TEXT


def test_an_archive_is_named_as_such(tmp_path):
    with zipfile.ZipFile(tmp_path / "data", "w") as archive:
        archive.writestr("xl/workbook.xml", TEXT)
    with pytest.raises(ValueError, match=r"not a text file, but .*spreadsheet"):
        read_text(tmp_path / "data")


@pytest.mark.parametrize(
    ("text", "encoding"), [("Москва B-LOC\n", "cp1251"), ("東京\\: O\n", "shift_jis")]
)
def test_fallback_applies_only_to_what_is_not_utf8(read, text, encoding):
    assert read(text.encode(), fallback=encoding) == text
    with pytest.warns(UserWarning, match=encoding):
        assert read(text.encode(encoding), fallback=encoding) == text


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
        (codecs.BOM_UTF8 + b"a O\n\xe9 O\n", "utf-8-sig", "line 2: byte 0xe9 is not valid utf-8"),
        (b"a O\r\xe9 O\r", "ascii", "line 2"),
        (b"a O\n", "klingon", "unknown encoding"),
        (gzip.compress(TEXT.encode(), mtime=0)[:-5], None, "damaged compressed"),
        (lzma.compress(TEXT.encode())[:-5], None, "damaged compressed"),
        (b"PK\x03\x04\x14\x00", None, "application/zip"),
        (b"\x7fELF\x02\x01\x01\x00\x00\x00\n\x00", None, "not a text file"),
        (b"a O\nb\x00 O\nc O\n", None, "not a text file"),
    ],
)
def test_unreadable_files_are_refused_with_the_cause(read, data, encoding, message):
    with pytest.raises(ValueError, match=message):
        read(data, encoding)


@pytest.mark.parametrize("padding", ["", "x"])
def test_a_stray_nul_beside_a_separator_is_not_utf16(read, padding):
    with pytest.raises(ValueError, match="line 1 holds a NUL byte"):
        read((padding + "Paris\0\tB-LOC\n" + "word\tO\n" * 101).encode())
