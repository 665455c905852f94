"""Later tokens are held to the categories and the tag sets of training."""

import pickle
from enum import StrEnum

import numpy as np
import pytest

import margrave as mg
from margrave.compat import CRF
from margrave.features.attributes import AttributeEncoder
from margrave.features.choice import Reading, choose_encoder
from margrave.features.sequences import as_batch
from margrave.features.vocabulary import Vocabulary


def trained(*batches, features="auto", hash_bits=None, min_count=1):
    encoder = choose_encoder(features, as_batch([batches[0]]), Reading(hash_bits))
    for tokens in batches:
        n_fixed = encoder.n_attributes()
        encoder.rank(encoder.encode(as_batch([tokens]), learn=True), min_count, n_fixed)
    return encoder


def reloaded(encoder):
    return encoder.from_state(encoder.subset([np.arange(encoder.n_attributes()[0])]).state())


def read(encoder, tokens):
    (rows,) = encoder.encode(as_batch([tokens]), learn=False)
    values = rows.values if len(rows.values) else np.ones(len(rows.indices))
    return list(zip(encoder.names(0, rows.indices), values.tolist(), strict=True))


class Colour(StrEnum):
    RED = "red"


DICTS = [
    {
        "colour": ["Red", "Light Blue"][k % 2],
        "-1:tag": ["NN", ":"][k % 2],
        "doors": str(k % 3),
        "new": str(k % 2 == 0),
        "size": k / 2,
        "word": f"Word{k}",
        "shape": ["Xx", "xx", "X"][k % 3],
        "year": 1.0 if k % 2 else f"y{k}",
        "car": {"make": "Fiat"},
    }
    for k in range(30)
]


@pytest.mark.parametrize(
    ("token", "expected"),
    [
        ({"colour": "red"}, [("colour:Red", 1)]),
        ({"colour": " light  blue"}, [("colour:Light Blue", 1)]),
        ({"colour": Colour.RED}, [("colour:Red", 1)]),
        ({"colour": ["RED", "green"]}, [("colour:Red", 1)]),
        ({"car": {"make": "FIAT"}}, [("car:make:Fiat", 1)]),
        ({"-1:tag": "nn"}, [("-1:tag:NN", 1)]),
        ({"-1:tag": ": "}, [("-1:tag::", 1)]),
        ({"doors": 0}, [("doors:0", 1)]),
        ({"doors": np.float32(2)}, [("doors:2", 1)]),
        ({"new": False}, [("new:False", 1)]),
        ({"size": "2.5"}, [("size", 2.5)]),
        ({"colour": "green", "doors": 7, "size": "big"}, []),
        ({"word": "word1", "shape": "x", "year": "1984"}, []),
    ],
)
def test_a_value_stands_for_the_category_or_the_number_that_it_spells(token, expected):
    for encoder in trained(DICTS), trained(DICTS[:20], DICTS[20:21], DICTS[21:]):
        assert read(encoder, [token]) == read(reloaded(encoder), [token]) == expected


def test_a_dropped_value_leaves_no_trace_and_is_not_taken_for_another():
    tokens = [{"shape": "Xx", "colour": "Red"}] * 20 + [{"shape": "xx", "colour": "Secret"}]
    encoder = reloaded(trained(tokens, min_count=2))
    assert read(encoder, [{"shape": "xx", "colour": "red"}]) == [("colour:Red", 1)]
    assert "Secret" not in repr(encoder.state())


def test_training_that_tells_two_spellings_apart_ends_the_matching():
    encoder = trained([{"shape": "Xx"}] * 9, [{"shape": "xx"}] * 9)
    assert read(encoder, [{"shape": "XX"}, {"shape": "xx"}]) == [("shape:xx", 1)]


def test_an_earlier_file_takes_values_as_they_are():
    encoder = AttributeEncoder(Vocabulary(), {})
    encoder.encode(as_batch([DICTS]), learn=True)
    assert read(reloaded(encoder), [{"colour": "red", "size": "2"}]) == []


def test_a_tagger_matches_categories_and_a_crf_does_not(tmp_path):
    X, y = [[{"colour": "Red"}], [{"colour": "Blue"}]] * 10, [["a"], ["b"]] * 10
    later = [[{"colour": "red"}], [{"colour": "BLUE "}]]
    tagger = mg.SequenceTagger().fit(X, y)
    tagger.save(tmp_path / "model")
    for model in tagger, mg.load(tmp_path / "model"), pickle.loads(pickle.dumps(tagger)):
        assert model.predict(later) == [model.predict([one])[0] for one in later] == y[:2]
    assert CRF().fit(X, y).predict_marginals_single(later[0]) == [{"a": 0.5, "b": 0.5}]


TUPLES = [(f"w{k}", ["NN", "VB", "DT"][k % 3], ["B", "I"][k % 2]) for k in range(60)]


@pytest.mark.parametrize("hash_bits", [None, 10])
@pytest.mark.parametrize(("order", "moved"), [((1, 0, 2), 0), ((0, 2, 1), 2)])
def test_swapped_columns_are_an_error(order, moved, hash_bits):
    later = [tuple(token[k] for k in order) for token in TUPLES[:4]]
    encoder = trained(TUPLES, hash_bits=hash_bits)
    for reader in encoder, reloaded(encoder):
        for learn in False, True:
            with pytest.raises(ValueError, match=f"in column 1 .* Column {moved} has those values"):
                reader.encode(as_batch([later]), learn)


def test_another_tag_set_is_an_error_that_shows_both():
    later = [(word, "NOUN", chunk) for word, _, chunk in TUPLES]
    with pytest.raises(
        ValueError, match=r"they are 'NOUN', but it was trained on 'DT', 'NN', 'VB'"
    ):
        read(trained(TUPLES), later)
    assert ("column1[0]=NOUN", 1) in read(trained(TUPLES, later), later)


def test_new_words_a_short_sentence_and_a_column_that_is_not_read_are_no_error():
    encoder = trained(TUPLES[:6] * 20)
    assert read(encoder, [(f"new{k}", "NN", "B") for k in range(300)])
    assert read(encoder, [(f"new{k}", f"tag{k}", "?") for k in range(30)])
    encoder = trained(TUPLES, features=mg.Templates("U:%x[0,1]"))
    assert read(encoder, [("w", "NN", "?")] * 60) == [("U:NN", 1)] * 60


def test_tags_stand_for_those_that_differ_in_case_or_spaces_and_words_do_not():
    encoder = trained([(word.title(), *tags) for word, *tags in TUPLES[:6]] * 20)
    later = [(word, tag.lower(), f"{chunk} ") for word, tag, chunk in TUPLES]
    assert read(encoder, later) == read(reloaded(encoder), later) == read(encoder, TUPLES)
    assert ("text[0]=W0", 1) not in read(encoder, later)


def test_a_saved_tagger_notices_swapped_columns_in_one_sentence(tmp_path):
    mg.SequenceTagger().fit([TUPLES], [[tag for _, tag, _ in TUPLES]]).save(tmp_path / "model")
    with pytest.raises(ValueError, match="the columns are in another order"):
        mg.load(tmp_path / "model").predict([[(t, w, c) for w, t, c in TUPLES[:5]]])


def test_one_repetitive_batch_of_a_stream_does_not_close_a_column_of_words():
    words = [(f"w{k}", "NN") for k in range(200)]
    for batches in [words[:20], words[:2] * 50], [words[:2] * 50, words[:20]]:
        encoder = trained(*batches, features=mg.Templates("U:%x[0,0]\nU:%x[0,1]"))
        assert read(encoder, words[100:]) == [("U:NN", 1)] * 100


def test_a_tag_rarer_than_min_count_is_not_stored():
    encoder = trained(TUPLES + [("w", "Secret", "B")] * 2, min_count=3)
    stored = [tags["text"].tobytes() for tags in reloaded(encoder).state()["tags"]]
    assert [sorted(text) for text in stored] == [[], sorted(b"DTNNVB"), sorted(b"BI")]


@pytest.mark.parametrize(
    ("tokens", "later", "name"),
    [
        ([{"k": str(2**53 + 1)}, {"k": str(2**53)}], {"k": 2**53 + 1}, f"k:{2**53 + 1}"),
        ([{"k": "0.1"}, {"k": "0.2"}], {"k": np.float32(0.1)}, "k:0.1"),
        ([{"k": "0"}, {"k": "1"}], {"k": 0}, "k:0"),
        ([{"o": {"é": "Red"}}, {"o": {"é": "Blue"}}], {"o": {"e\u0301": "red"}}, "o:é:Red"),
        ([{"é": ["Red"]}, {"é": ["Blue"]}], {"e\u0301": ["red"]}, "é:Red"),
    ],
)
def test_a_value_is_matched_by_its_own_spelling(tokens, later, name):
    assert read(trained(tokens * 10), [later]) == [(name, 1)]


def test_a_number_in_the_place_of_a_vector_is_refused():
    X = [[{"vector": [1.0, 0.0], "size": 1.5}, {"vector": [0.0, 1.0], "size": 2.5}]]
    tagger = mg.SequenceTagger().fit(X, [["A", "B"]])
    with pytest.raises(ValueError, match="token 1, key 'vector' is a number"):
        tagger.predict([[X[0][0], {"vector": 0.5}]])
    assert tagger.predict([[X[0][0] | {"new": 0.5}, {"vector": 0, "size": 2.5}]])[0][0] == "A"
