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
    ]
    for copy, held in copies:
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
