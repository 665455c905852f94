import pickle

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

from margrave.features.vocabulary import Vocabulary

# Two letters give strings that differ in one byte, on both sides of the eight-byte word.
strings = st.lists(st.text("a\0", max_size=18) | st.text(max_size=6) | st.none(), max_size=40)


def number_with_dict(known, words, learn):
    for word in words:
        if learn and word is not None:
            known.setdefault(word, len(known))
    return [known.get(word, -1) for word in words]


@given(st.lists(st.tuples(strings, st.booleans()), max_size=5))
@example([(["\0" * n for n in range(26)], True), (["\0" * n for n in range(30)], False)])
def test_behaves_like_a_dict(calls):
    vocabulary, known = Vocabulary(), {}
    for words, learn in calls:
        assert vocabulary.number(words, learn).tolist() == number_with_dict(known, words, learn)
    assert vocabulary.strings(range(len(vocabulary))) == list(known)


@given(strings, strings)
def test_copies_and_subsets_keep_their_strings(words, others):
    vocabulary, known = Vocabulary(), {}
    vocabulary.number(words, learn=True)
    number_with_dict(known, words, learn=True)
    copies = [
        (Vocabulary.from_state(vocabulary.state()), dict(known)),
        (pickle.loads(pickle.dumps(vocabulary)), dict(known)),
        (
            vocabulary.subset(np.arange(0, len(known), 2)),
            {word: k for k, word in enumerate(list(known)[::2])},
        ),
        (
            pickle.loads(pickle.dumps(vocabulary)).into(np.arange(len(known))[::-1].copy()),
            {word: k for k, word in enumerate(list(known)[::-1])},
        ),
    ]
    for copy, held in copies:
        assert copy.strings(range(len(copy))) == list(held)
        asked = others + words
        assert copy.number(asked, True).tolist() == number_with_dict(held, asked, True)


def test_stays_exact_as_it_grows():
    words = [f"{'word ' * (k % 4)}{k}" for k in range(100_000)]
    vocabulary = Vocabulary()
    assert vocabulary.number(words * 2, learn=True).tolist() == [*range(len(words))] * 2
    assert (vocabulary.number([f"{word}?" for word in words], learn=False) == -1).all()


def test_hashing_spreads_strings_over_its_buckets():
    words, vocabulary = [f"w={k}" for k in range(16_000)], Vocabulary(bucket_mask=15)
    numbers = vocabulary.number(words, learn=True)
    assert len(vocabulary) == 16
    assert np.bincount(numbers).min() > 800
    assert (Vocabulary.from_state(vocabulary.state()).number(words, False) == numbers).all()


def key_in_python(text):
    """The hash that saved models hold."""

    def mix(key):
        bits = key * 0x9E3779B97F4A7C15 % 2**64
        bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15 % 2**64
        return bits ^ bits >> 29

    key = len(text) << 56
    if len(text) < 8:
        return key | int.from_bytes(text, "little")
    for at in *range(0, len(text) - 8, 8), len(text) - 8:
        key = mix(key ^ int.from_bytes(text[at : at + 8], "little"))
    return key | 2**63


def test_a_key_does_not_depend_on_where_its_string_lies_in_a_page():
    text = np.random.default_rng(0).integers(1, 128, 3 * 4096, np.uint8)
    page_end = 4096 - text.ctypes.data % 4096 + 4096
    for start in range(page_end - 20, page_end + 2):
        vocabulary, ends = Vocabulary(), start + np.arange(30)
        vocabulary.learn_pieces(text, np.full(30, start), ends)
        pieces = [text[start:end].tobytes() for end in ends]
        assert vocabulary.keys().view(np.uint64).tolist() == list(map(key_in_python, pieces))
        assert vocabulary.strings(range(30)) == [piece.decode() for piece in pieces]
