import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from margrave.features.text.tokenizer import Tokenizer
from margrave.results import Tokenized

NO_EDGES = np.zeros(0, np.int64)


def words(text, tokenizer=None):
    return (tokenizer or Tokenizer()).cut([text]).words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("See https://a.org/x?y=1, or www.b.de.", "See https://a.org/x?y=1 , or www.b.de ."),
        ("(a.b+c@d-e.org)", "( a.b+c@d-e.org )"),
        ("U.S. pays 1,200.50 at 10:30...", "U.S. pays 1,200.50 at 10:30 ..."),
        ("@ada's #tag-line", "@ ada ' s # tag - line"),
        ("hi👩‍👩‍👧🇳🇴👍🏽!", "hi 👩‍👩‍👧 🇳🇴 👍🏽 !"),
        ("iPhoneを東京で", "iPhone を 東 京 で"),
        ("서울에서", "서 울 에 서"),
        ("ไปที่", "ไ ป ที่"),
        ("नमस्ते cafe\u0301 می‌روم", "नमस्ते cafe\u0301 می‌روم"),
        ("http://a.cn/x很好", "http://a.cn/x 很 好"),
    ],
)
def test_rules(text, expected):
    assert words(text) == expected.split(" ")


@given(
    st.lists(st.text(st.characters() | st.sampled_from(" \n\xa0\u3000\x1c.A\ud800"), max_size=30))
)
def test_tokens_are_the_text_without_its_white_space(texts):
    tokens = Tokenizer().cut(texts)
    batch, whole = tokens.batch(), " ".join(texts).replace("\ud800", "\ufffd")
    assert [whole[a:b] for a, b in zip(tokens.begins, tokens.ends, strict=True)] == tokens.words
    for text, own in zip(texts, batch.sequences, strict=True):
        assert "".join(own) == "".join(text.replace("\ud800", "\ufffd").split())
    assert not np.isin(batch.breaks, batch.starts).any()


def test_sentences():
    text = 'Mr. J. Li of St. Louis left. "Why?" He knew\nit. ok then。好'
    sentences = Tokenizer().cut([text, "Next"]).batch().by_sentence().sequences
    assert [own[0] for own in sentences] == ["Mr", '"', "He", "it", "好", "Next"]


def test_given_tokens_are_kept_and_teach_their_joints():
    given = Tokenized(["Mr.", "Lloyd-Webber", "of", "New York", "left", "."])
    tokenizer, tokens = Tokenizer.learned([given], NO_EDGES)
    assert tokens.words == given.tokens
    assert [given[a:b] for a, b in zip(tokens.begins, tokens.ends, strict=True)] == given.tokens
    for own in (
        tokenizer,
        Tokenizer.from_state(tokenizer.state()),
        pickle.loads(pickle.dumps(tokenizer)),
    ):
        assert words("Mr. Day-Lewis left.", own) == ["Mr.", "Day-Lewis", "left", "."]


def test_a_word_is_cut_where_most_of_its_spans_end():
    texts = ["Oslos Oslos Oslos Romes", "Romes Romes"]
    tokenizer, tokens = Tokenizer.learned(texts, np.array([4, 10, 22]))
    assert tokens.batch().sequences == [["Oslo", "s"] * 3 + ["Rome", "s"], ["Romes"] * 2]
    assert words("Oslos, Romes", tokenizer) == ["Oslo", "s", ",", "Romes"]
    assert not Tokenizer.learned(texts, np.array([4, 10, 22]), min_count=3)[0].cuts
