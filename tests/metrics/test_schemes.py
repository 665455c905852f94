import string
from itertools import combinations, pairwise, product

import numpy as np
import pytest

from margrave.metrics.schemes import allowed_transitions, detect_scheme, extract_spans
from tests.tagging import SCHEMES, all_tags, write_tags


def pack(sequences):
    labels = sorted({label for sequence in sequences for label in sequence})
    ids = np.array([labels.index(label) for sequence in sequences for label in sequence], np.uint8)
    return labels, ids, np.cumsum([0, *map(len, sequences)])


def corpus(scheme):
    rng = np.random.default_rng(0)
    kinds = [None, None, *"XYZWVUT"]
    return [
        write_tags([(rng.choice(kinds), rng.integers(1, 4)) for _ in range(i % 7)], scheme)
        for i in range(204)
    ]


def legal_outputs(labels, scheme, length):
    first, pairs, last = allowed_transitions(labels, scheme)
    return {
        tuple(labels[i] for i in path)
        for path in product(range(len(labels)), repeat=length)
        if first[path[0]] and last[path[-1]] and all(pairs[move] for move in pairwise(path))
    }


@pytest.mark.parametrize("scheme", SCHEMES)
def test_schemes_are_recognised_despite_strays(scheme):
    clean = corpus(scheme)
    strays = [["O", "I-X", "O"], ["B-X", "I-Y"], ["<pad>"], []] * 3
    assert detect_scheme(*pack(clean)) == scheme
    assert detect_scheme(*pack(clean + strays)) == scheme
    bare = [[tag[0] for tag in tags] for tags in clean]
    assert detect_scheme(*pack(bare)) == scheme


@pytest.mark.parametrize(("most", "rest"), [("IOB1", "IOB2"), ("IOB2", "IOB1")])
def test_the_majority_wins(most, rest):
    assert detect_scheme(*pack(corpus(most) + corpus(rest)[:120])) == most


@pytest.mark.parametrize(
    "sequences",
    [
        [],
        [[]],
        [["O", "O"]],
        [[0, 1, 2]],
        [["-LRB-", "NN", "IN", "-RRB-"]],
        [["B-X", "NN", "NN"]],
        [string.ascii_lowercase],
        [string.ascii_uppercase],
        ["IIIEEEEIIEEE"],  # introns and exons
        ["BEBBEBEBE"],  # buried and exposed
        ["BBSBSSEEIO"],
    ],
    ids=str,
)
def test_other_labels_have_no_scheme(sequences):
    assert detect_scheme(*pack(sequences)) is None


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("length", [1, 2, 4])
def test_masks_allow_exactly_the_well_formed_outputs(scheme, length):
    segments = list(product([None, "X", "Y-Z"], range(1, length + 1)))
    expected = {
        tuple(write_tags(chosen, scheme))
        for count in range(1, length + 1)
        for chosen in product(segments, repeat=count)
        if sum(size for _, size in chosen) == length
    }
    assert legal_outputs(all_tags(scheme), scheme, length) == expected


@pytest.mark.parametrize("scheme", SCHEMES)
def test_any_labels_are_reachable_and_fill_any_length(scheme):
    for size in range(1, 5):
        for labels in combinations(all_tags(scheme), size):
            outputs = [legal_outputs(labels, scheme, length) for length in (1, 2, 3)]
            assert all(outputs), labels
            assert {label for output in set.union(*outputs) for label in output} == set(labels)


def test_a_missing_tag_bends_the_rules_for_its_own_type_only():
    assert legal_outputs(["B-X", "I-X", "I-Y", "O"], "IOB2", 1) == {("B-X",), ("I-Y",), ("O",)}


@pytest.mark.parametrize(
    ("scheme", "expected"),
    [
        (None, [(0, 2, "X"), (2, 3, "X"), (3, 4, "X"), (5, 6, "Y"), (6, 8, "X")]),
        ("IOB2", [(0, 2, "X"), (3, 4, "X"), (6, 8, "X")]),
        ("IOB1", [(2, 3, "X"), (3, 4, "X"), (5, 6, "Y")]),
    ],
)
def test_spans_end_with_their_sequence(scheme, expected):
    sequences = [[], ["B-X", "I-X"], [], ["I-X", "B-X", "O", "I-Y", "B_X", "I_X"], []]
    spans, names = extract_spans(*pack(sequences), scheme)
    assert [(begin, end, names[kind]) for begin, end, kind in spans] == expected


SPELLINGS = {
    "lower case": str.lower,
    "suffix": lambda tag: "-".join(tag.split("-", 1)[::-1]),
    "suffix and underscore": lambda tag: "_".join(tag.split("-", 1)[::-1]),
}


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_spelling_of_tags_changes_nothing(scheme, spelling):
    labels, ids, starts = pack(corpus(scheme))
    labels = [label.replace("-", "-TYPE") for label in labels]
    respelled = list(map(SPELLINGS[spelling], labels))
    assert detect_scheme(respelled, ids, starts) == scheme
    for own, usual in zip(
        *(allowed_transitions(x, scheme) for x in (respelled, labels)), strict=True
    ):
        assert (own == usual).all()
    found, wanted = (extract_spans(x, ids, starts, scheme)[0] for x in (respelled, labels))
    assert found.tolist() == wanted.tolist()


@pytest.mark.parametrize(
    ("tags", "scheme", "expected"),
    [
        ("PER PER O LOC PER", "IO", [(0, 2, "PER"), (3, 4, "LOC"), (4, 5, "PER")]),
        ("E-MAIL O CITY CITY NAME", "IO", [(0, 1, "E-MAIL"), (2, 4, "CITY"), (4, 5, "NAME")]),
        (
            "I-<a> <a> I-<a> I-<other> <other> I-<b>",
            "GROBID",
            [(0, 2, "<a>"), (2, 3, "<a>"), (5, 6, "<b>")],
        ),
        ("b i o b", "IOB2", [(0, 2, ""), (3, 4, "")]),
    ],
)
def test_schemes_with_their_own_spelling(tags, scheme, expected):
    packed = pack([tags.split()])
    assert detect_scheme(*packed) == scheme
    spans, names = extract_spans(*packed, scheme)
    assert [(begin, end, names[kind]) for begin, end, kind in spans] == expected


def test_a_field_of_grobid_goes_on_only_from_its_beginning():
    outputs = legal_outputs(["I-<a>", "<a>", "I-<other>"], "GROBID", 2)
    assert {output for output in outputs if "<a>" in output} == {("I-<a>", "<a>")}


def test_an_intent_after_the_tags_is_no_fault():
    assert detect_scheme(*pack([["O", "B-city", "flight"], ["B-day", "I-day", "fare"]])) == "IOB2"
