"""Composed and decomposed accents spell the same word."""

import enum
import pickle
import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import margrave as mg
from margrave.features.arcs.words import ParserWords
from margrave.features.attributes import AttributeEncoder
from margrave.features.mentions.sentences import as_sentences, encode_sentences
from margrave.features.sequences import as_batch
from margrave.features.text.composition import combining_classes
from margrave.features.vocabulary import Vocabulary
from margrave.formats.model_file import read_model, write_model
from tests.features.reading import read

WORDS = ["café", "Việt", "한국어", "がぎ", "йод", "plain"]
TAGS = list("abcdef")
FORMS = {
    "words": ("auto", str),
    "templates": (mg.Templates("U0:%x[0,0]"), str),
    "patterns": (mg.Templates('u:%m[0,0,"..$"]\nu:%t[0,0,"e\u0301"]'), str),
    "values": ("auto", lambda word: {"word": word}),
    "keys": ("auto", lambda word: {word: 2.0}),
    "lists": ("auto", lambda word: [word]),
    "nested": ("auto", lambda word: {"in": {word: [word]}}),
    "vectors": ("auto", lambda word: {word: [1.0, 2.0]}),
}


def spelled(normal_form, token=str):
    return [[token(unicodedata.normalize(normal_form, word))] for word in WORDS]


@pytest.mark.parametrize("hash_bits", [None, 16])
@pytest.mark.parametrize("form", FORMS)
def test_a_tagger_reads_either_form(form, hash_bits):
    (features, token), y = FORMS[form], [[tag] for tag in TAGS]
    for trained, given_later in ("NFC", "NFD"), ("NFD", "NFC"):
        tagger = mg.SequenceTagger(features, hash_bits=hash_bits, solver="perceptron")
        tagger.fit(spelled(trained, token), y)
        for model in tagger, pickle.loads(pickle.dumps(tagger)):
            X = spelled(given_later, token)
            assert model.predict(X) == y == [model.predict([x])[0] for x in X]


@pytest.mark.parametrize("form", ["templates", "values"])
def test_a_model_of_the_first_release_keeps_the_forms_apart(form, tmp_path):
    (features, token), y = FORMS[form], [[tag] for tag in TAGS]
    tagger = mg.SequenceTagger(features, solver="perceptron").fit(spelled("NFC", token), y)
    tagger.save(tmp_path / "m")
    del (content := read_model(tmp_path / "m"))["state"]["encoder"][1]["composes"]
    write_model(tmp_path / "m", content)
    old = pickle.loads(pickle.dumps(mg.load(tmp_path / "m")))
    assert old.predict(spelled("NFC", token)) == y
    assert old.predict(spelled("NFD", token)[:5]) == old.predict([[token("unseen")]] * 5)


# Marks out of order, singletons, excluded compositions, jamo, and two-part vowels.
@given(st.lists(st.text("ae\u0301\u0316\u0323\u212b\u0958\u093c가\u11a8\u1100\u1161\u09c7\u09be𝅘𝅥")))
def test_names_are_composed_as_unicode_defines(names):
    encoder = AttributeEncoder(Vocabulary(), {})
    ((row,),) = read(encoder, [[names]], learn=True)
    assert row == Counter(unicodedata.normalize("NFC", name) for name in names)


def test_every_character_that_composing_could_change_is_looked_at():
    classes = combining_classes()
    for character in map(chr, range(0x110000)):
        if unicodedata.combining(character) or not unicodedata.is_normalized("NFC", character):
            assert classes[ord(character)]
        else:
            assert all(classes[ord(mark)] for mark in unicodedata.normalize("NFD", character)[1:])


def test_the_parser_and_relations_read_either_form():
    forms = [[word for (word,) in spelled(form)] for form in ("NFC", "NFD")]
    seen = [ParserWords(as_batch([words]), 1, composes=True) for words in forms]
    assert_array_equal(*(words.describe("word stem suffix case") for words in seen))
    encoders = [AttributeEncoder(Vocabulary(), {}) for _ in range(2)]
    sentences = [as_sentences([(words, [(0, 2), (2, 5)])]) for words in forms]
    encoded = [encode_sentences(encoders, each, True, learn=True) for each in sentences]
    for composed, decomposed in zip(*encoded, strict=True):
        assert_array_equal(composed.indices, decomposed.indices)


def test_an_enum_is_the_word_that_it_equals():
    Word = enum.Enum("Word", {"A": "ay", "B": "bee"}, type=str)
    tagger = mg.SequenceTagger(mg.Templates("u:%x[0,0]/%x[0,1]"), solver="perceptron")
    tagger.fit([[(Word.A, "1"), (Word.B, 1)]], [["a", "b"]])
    assert sorted(tagger.get_feature_names_out()) == ["u:ay/1", "u:bee/1"]
