"""Template expansion, against building every string."""

import gzip
import re
from collections import Counter

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import margrave as mg
from margrave.features.sequences import as_batch
from margrave.features.text.columns import ColumnEncoder
from margrave.features.text.templates import parse_templates, word_templates
from margrave.features.text.views import VIEWS, views_of
from margrave.features.vocabulary import Vocabulary
from tests.features.reading import only, read


def build_strings(text, X):
    """Return the attributes of tokens and, if a B line reads the input, those of edges."""

    def spell(line, sequence, t):
        def cell(match):
            at = t + int(match[1])
            if 0 <= at < len(sequence):
                return sequence[at][int(match[2])]
            return f"_B{at}" if at < 0 else f"_B+{at - len(sequence) + 1}"

        return re.sub(r"%x\[(-?\d+),(\d+)\]", cell, line)

    def rows(lines, first):
        places = [(sequence, t) for sequence in X for t in range(first, len(sequence))]
        return [Counter(spell(line, *place) for line in lines) for place in places]

    unigrams = [line for line in text.splitlines() if line.startswith("U")]
    bigrams = [line for line in text.splitlines() if line.startswith("B") and "%x" in line]
    return [rows(unigrams, 0), rows(bigrams, 1)] if bigrams else [rows(unigrams, 0)]


def encoder_for(text, n_columns=2, bucket_mask=0):
    return ColumnEncoder(parse_templates(text), n_columns, bucket_mask)


def check_expansion(text, X, X_new, min_count=1, n_columns=2):
    encoder, expected = encoder_for(text, n_columns), build_strings(text, X)
    totals = [Counter(name for row in rows for name in row.elements()) for rows in expected]
    kept = [{name for name in total if total[name] >= min_count} for total in totals]
    assert read(encoder, X, True, min_count) == list(map(only, expected, kept))
    expected_new = list(map(only, build_strings(text, X_new), kept))
    for reader in encoder, ColumnEncoder.from_state(encoder.state()):
        assert read(reader, X_new, False) == expected_new
        assert reader.n_attributes() == list(map(len, kept))


macros = st.builds("%x[{},{}]".format, st.integers(-3, 3), st.integers(0, 1))
lines = st.builds(
    lambda name, macros: name + "/".join(macros),
    st.sampled_from(["U0:", "U1:", "U:", "B0:", "B"]),  # few names, so that lines share them
    st.lists(macros, max_size=4),
)
texts = st.lists(lines, min_size=1, max_size=6).map("\n".join).filter(lambda text: "%x" in text)


def corpora(*words):
    cells = st.sampled_from(["a", "b", "żółć", "a rather long word", "_B-1", *words])
    return st.lists(st.lists(st.tuples(cells, cells), max_size=6), min_size=1, max_size=5)


@given(texts, corpora(), corpora("new", "another new word"), st.integers(1, 3))
def test_expansion_matches_string_building(text, X, X_new, min_count):
    check_expansion(text, X, X_new, min_count)


@given(texts, st.lists(st.sampled_from([0, 1, 2, 60, 255, 300]), min_size=4, max_size=8))
@settings(max_examples=15)
def test_expansion_does_not_depend_on_how_sequences_fall_into_blocks(text, lengths):
    X = [[(f"w{(k + t) ** 2 % 31}", f"t{t % 3}") for t in range(n)] for k, n in enumerate(lengths)]
    check_expansion(text, X[::2], X)


@given(st.lists(st.text("aZ9-éÉßẞΣσİ中😀\u0301", max_size=8) | st.text("aZé中😀", max_size=8)))
@example(["ΟΔΟΣ", "ΟΣΑ", "İYİ"])
@example(["Éa中😀bC", "", "é"])
def test_affixes_cut_in_compiled_code_are_those_of_the_views(words):
    vocabulary, names = Vocabulary(), list(VIEWS)
    numbers = vocabulary.number_affixes(*views_of(words, names), learn=True)
    strings = [*vocabulary.strings(range(len(vocabulary))), None]
    expected = [VIEWS[name]([word])[0] for word in words for name in names]
    assert [strings[k] for k in numbers] == expected


@pytest.mark.parametrize(
    "text",
    [
        "U:%x[-1,0]\nU:%x[1,0]\nU:%x[0,1]",
        "U0:%x[0,0]\nU0:%x[0,0]",
        "U0:%x[0,0]\nUbias\nU\nB",
        "B0:%x[0,0]/%x[-1,1]",
        "U0:%x[100,0]/%x[-100,1]",
        "U0:%x[2,0]/%x[-2,0]/%x[2,0] and text",
    ],
    ids=["shared-name", "repeated", "constant", "edges-only", "far", "unordered"],
)
def test_unusual_templates(text):
    X = [[("a", "b"), ("b", "a"), ("a", "a")], [], [("b", "c")]]
    check_expansion(text, X, [[("a", "new"), ("b", "a")], [("new", "b")]])


@given(texts, corpora().filter(any), st.sampled_from([1, 3, 20]))
def test_hashing_gives_each_attribute_one_of_few_buckets(text, X, bits):
    encoder, expected = encoder_for(text, bucket_mask=2**bits - 1), build_strings(text, X)
    learned = encoder.encode(as_batch(X), learn=True)
    again = ColumnEncoder.from_state(encoder.state()).encode(as_batch(X), learn=False)
    for rows, repeated, names, size in zip(
        learned, again, expected, encoder.n_attributes(), strict=True
    ):
        assert rows.indices.tolist() == repeated.indices.tolist()
        assert len(rows.indices) == sum(row.total() for row in names)
        n_names = len(set().union(*names))
        assert size == n_names if bits == 20 else size <= min(n_names, 2**bits)


def test_values_that_spell_the_same_string_stay_apart():
    encoder = encoder_for("U:%x[0,0]/%x[0,1]")
    encoder.encode(as_batch([[("a/b", "c"), ("a", "b/c")]]), learn=True)
    assert encoder.n_attributes() == [2]


@pytest.mark.parametrize(
    ("name", "data"),
    [("chunking", "chunking"), ("basenp", "chunking"), ("JapaneseNE", "chunking"), ("seg", "seg")],
)
def test_the_templates_that_crfpp_ships(data_dir, name, data):
    def text_of(file):
        return gzip.decompress((data_dir / "formats/crfpp" / f"{file}.gz").read_bytes()).decode()

    def sequences(split):
        blocks = text_of(f"{data}.{split}.data").strip().split("\n\n")[:40]
        return [[tuple(re.split("[ \t]", row)) for row in block.split("\n")] for block in blocks]

    X = sequences("train")
    check_expansion(text_of(f"{name}.template"), X, sequences("test"), n_columns=len(X[0][0]))


def test_a_template_file_reads_the_same_however_it_was_saved():
    messy = "\ufeff# comment\r\n\r\n  U0:%x[ +1 , 0 ]  \rB\r\n"
    assert parse_templates(messy) == parse_templates("U0:%x[1,0]\nB")


@pytest.mark.parametrize(
    "line", ["X:%x[0,0]", "U:%x[0]", "U:%x[0,-1]", "U:%x[0,0", "U:%t[0,0,'a']", "U:%x[101,0]"]
)
def test_a_bad_template_is_refused_with_its_line(line):
    with pytest.raises(ValueError, match="line 3"):
        mg.Templates(f"U0:%x[0,0]\n\n{line}")


def test_a_template_cannot_read_a_missing_column():
    with pytest.raises(ValueError, match=r"U1:%x\[0,2\].*column 2.*have 2"):
        encoder_for("U1:%x[0,2]")


def test_label_pairs_are_scored_only_with_a_b_line():
    X, y = [["a", "a", "a"]], [[0, 1, 0]]
    without, with_b = (
        mg.SequenceTagger(mg.Templates(f"U:%x[0,0]\n{line}")).fit(X, y) for line in ("", "B")
    )
    assert not without.transitions_.any()
    assert with_b.transitions_[0, 1] > with_b.transitions_[0, 0]


def test_a_b_line_can_make_transitions_depend_on_the_input():
    X = [["start", a, b] for a in ("keep", "flip") for b in ("keep", "flip")]
    y = [[0, 0, 0], [0, 0, 1], [0, 1, 1], [0, 1, 0]]
    tagger = mg.SequenceTagger(mg.Templates("U:%x[0,0]\nB:%x[0,0]"), C=10).fit(X, y)
    assert tagger.predict([["start", "flip", "keep", "flip", "flip"]]) == [[0, 1, 1, 0, 1]]


def test_built_in_features_describe_words_never_seen():
    encoder = ColumnEncoder(word_templates(1), 1, 0)
    read(encoder, [["Walking", "home"]], learn=True)
    ((found, _),) = read(encoder, [["Talking", "HOME"]], learn=False)
    assert {"suffix3[0]=ing", "case[0]=Xx", "lower[1]=home", "lower[-1]=_B-1"} <= set(found)
    assert not any(name.startswith(("text", "prefix")) for name in found)
