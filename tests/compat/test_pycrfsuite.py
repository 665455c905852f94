"""The stand-in for python-crfsuite, beside the real library."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pycrfsuite as real
import pytest
from pycrfsuite._logparser import TrainLogParser

from margrave.compat import models
from margrave.compat import pycrfsuite as ours
from margrave.formats.crfsuite_model import read_crfsuite_model, write_crfsuite_model
from tests.compat.corpora import corpus

X, Y = corpus(0)
X_TEST, Y_TEST = corpus(1)
ALGORITHMS = ["lbfgs", "l2sgd", "ap", "pa", "arow"]
TIGHT = {"c2": 0.5, "epsilon": 1e-9, "delta": 1e-12, "feature.minfreq": 0}
ODD = [
    [("word:w1", "bias"), {"word:w7"}, "abc", [], {}],
    [{b"word": b"w9", "nested": {b"n": 2}}, [b"flag"], {"list": {"x1", "x2"}, "flag": True}],
    [["bias", "flag", "flag"], {"list": ["x3", "x3"], "list:x3": 2}],
    [{"unknown": "key"}] * 12,
    [token for sequence in X * 3 for token in sequence],
    [],
]


def trained(library, path, X=X, y=Y, algorithm="lbfgs", params=TIGHT):
    trainer = library.Trainer(algorithm, params, verbose=False)
    for tokens, labels in zip(X, y, strict=True):
        trainer.append(tokens, labels)
    trainer.train(str(path))
    return str(path)


def opened(library, path):
    tagger = library.Tagger()
    tagger.open(path)
    return tagger


def assert_alike(mine, theirs, sequences):
    assert mine.labels() == theirs.labels()
    for tokens in sequences:
        tags = theirs.tag(tokens)
        assert mine.tag(tokens) == tags == mine.tag()
        for labels in [tags, tags[::-1]] * bool(tags):
            assert mine.probability(labels) == pytest.approx(theirs.probability(labels), 1e-9, 0)
            for position, label in enumerate(labels):
                assert mine.marginal(label, position) == pytest.approx(
                    theirs.marginal(label, position)
                )


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return trained(real, tmp_path_factory.mktemp("models") / "real.crfsuite")


@pytest.mark.parametrize("most_cells", [2**25, 0])
def test_the_tagger_answers_as_the_real_one(tmp_path, monkeypatch, most_cells):
    monkeypatch.setattr(models, "_MOST_CELLS", most_cells)
    path = trained(real, tmp_path / "model", params={"c1": 0.3})
    mine, theirs = opened(ours, path), opened(real, path)
    assert (mine._crf.layout.shapes["labels"].pairs is None) == bool(most_cells)
    assert_alike(mine, theirs, X_TEST + ODD + X_TEST)
    assert_alike(pickle.loads(pickle.dumps(mine)), theirs, X_TEST)
    assert mine.tag(iter(X[0])) == mine.tag(ours.ItemSequence(X[0])) == theirs.tag(X[0])


def test_items_are_those_of_the_real_library():
    for tokens in [[{**token, "list": ["a", "b"]} for token in X[0]], *ODD[:2]]:
        mine, theirs = ours.ItemSequence(tokens), real.ItemSequence(tokens)
        assert (mine.items(), len(mine), repr(mine)) == (theirs.items(), len(theirs), repr(theirs))
    with pytest.raises(TypeError, match=r"token 1 is \{'a': None\}"):
        ours.ItemSequence([{}, {"a": None}])


def test_later_changes_to_the_input_have_no_effect(path, tmp_path):
    tokens, tagger, trainer = [{"word": "w1"}, ["word:w9"]], opened(ours, path), ours.Trainer()
    expected = opened(real, path).tag(tokens)
    tagger.set(tokens)
    trainer.append(tokens, ["A", "B"])
    for token in tokens:
        token.clear()
    trainer.train(tmp_path / "model")
    assert tagger.tag() == expected
    assert list(opened(ours, tmp_path / "model").info().attributes) == ["word:w1", "word:w9"]


def test_info_and_dump_are_those_of_the_real_library(path, tmp_path, capsys):
    mine, theirs = opened(ours, path), opened(real, path)
    for name, value in vars(theirs.info()).items():
        assert getattr(mine.info(), name) == pytest.approx(value, abs=1e-6)
    theirs.dump(str(tmp_path / "theirs"))
    mine.dump(tmp_path / "mine")
    mine.dump()
    assert (tmp_path / "mine").read_bytes() == (tmp_path / "theirs").read_bytes()
    assert capsys.readouterr().out == (tmp_path / "theirs").read_text("utf-8")


@pytest.mark.parametrize("library", [real, ours])
def test_opening_closing_and_errors(library, path, tmp_path):
    data = Path(path).read_bytes()
    with library.Tagger().open_inmemory(data) as tagger:
        assert tagger.tag(X[0]) == opened(real, path).tag(X[0])
        for error, call in [
            (RuntimeError, lambda: tagger.marginal("?", 0)),
            (ValueError, lambda: tagger.marginal("O", 99)),
            (RuntimeError, lambda: tagger.probability(["?"] * len(X[0]))),
            (ValueError, lambda: tagger.probability(["O"])),
            (OSError, lambda: tagger.open(str(tmp_path / "missing"))),
            (ValueError, lambda: tagger.open(__file__)),
            (ValueError, lambda: tagger.open_inmemory(b"lCRF")),
            (ValueError, lambda: library.Trainer("nope")),
            (ValueError, lambda: library.Trainer("ap", {"c1": 1})),
            (ValueError, lambda: library.Trainer().help("nope")),
            (ValueError, lambda: library.Trainer().append([["a"]], [])),
            (TypeError, lambda: library.Trainer().append([["a"]], [1])),
        ]:
            with pytest.raises(error):
                call()
    for call in tagger.labels, tagger.tag, lambda: tagger.tag(X[0]):
        with pytest.raises(ValueError, match="not opened"):
            call()


@pytest.mark.parametrize("library", [real, ours])
def test_a_subclass_may_skip_init_and_have_its_own_names(library, path):
    class Opened(library.Tagger):
        def __init__(self, model):
            self.model, self.labels = model, "mine"
            self.open(model)

    assert Opened(path).tag(X[0]) == opened(real, path).tag(X[0])


def test_threads_share_a_tagger(path):
    tagger, expected = opened(ours, path), list(map(opened(real, path).tag, X))
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tagger.tag, X * 30)) == expected * 30


def test_a_file_is_written_byte_for_byte_as_crfsuite_writes_it(tmp_path):
    names = ["é" * k + str(n) for k in range(30) for n in range(20)]
    for tokens in [[name] for name in names], [[], [], []]:
        path = trained(real, tmp_path / "real", [tokens], [list("xyz") * (len(tokens) // 3)])
        write_crfsuite_model(tmp_path / "ours", read_crfsuite_model(path))
        assert (tmp_path / "ours").read_bytes() == (tmp_path / "real").read_bytes()


def test_the_trainer_finds_the_same_model(path, tmp_path):
    mine = opened(real, trained(ours, tmp_path / "model")).info()
    for name, value in vars(opened(real, path).info()).items():
        assert getattr(mine, name) == pytest.approx(value, abs=1e-3)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_each_algorithm_has_its_parameters_and_writes_a_model(algorithm, tmp_path):
    mine, theirs = ours.Trainer(algorithm), real.Trainer(algorithm)
    for trainer in mine, theirs:
        trainer.set_params({"feature.possible_states": "1", "feature.minfreq": 2})
    assert list(mine.get_params().items()) == list(theirs.get_params().items())
    assert all(map(mine.help, mine.params()))
    params = real.Trainer(algorithm).get_params() | {"max_iterations": "5"}
    path = trained(ours, tmp_path / "model", algorithm=algorithm, params=params)
    assert_alike(opened(ours, path), opened(real, path), X_TEST)


def test_accents_stay_as_they_were_given(tmp_path):
    tokens = [[["é"]], [["e\u0301"]]]
    path = trained(ours, tmp_path / "model", tokens, [["one"], ["two"]])
    assert list(map(opened(real, path).tag, tokens)) == [["one"], ["two"]]


def test_a_holdout_is_scored_and_every_event_is_reported(tmp_path):
    def run(library):
        events = []
        names = [name for name in vars(real.Trainer) if name.startswith("on_")]
        methods = {k: lambda self, log, *more, k=k: events.append((k, log, more)) for k in names}
        trainer = type("Watched", (library.Trainer,), methods)(params=TIGHT)
        for k, (tokens, labels) in enumerate(zip(X, Y, strict=True)):
            trainer.append(tokens, labels, k % 3)
        trainer.append([["bias"]], ["only held out"], 1)
        trainer.train(str(tmp_path / "model"), holdout=1)
        assert "".join(log for _, log, _ in events) == "".join(trainer.logparser.log)
        passes = [more[0] for name, _, more in events if name == "on_iteration"]
        assert passes == trainer.logparser.iterations
        return trainer.logparser, [(k, more) for k, _, more in events if k != "on_iteration"]

    (mine, my_events), (theirs, their_events), parsed = run(ours), run(real), TrainLogParser()
    assert my_events == their_events
    for line in mine.log:
        parsed.feed(line)
    for log in mine, parsed:
        assert log.featgen_num_features == theirs.featgen_num_features
        assert None not in (log.featgen_seconds, log.training_seconds)
        last, expected = log.last_iteration, theirs.last_iteration
        assert last["scores"] == {
            k: pytest.approx(s, abs=1e-4) for k, s in expected["scores"].items()
        }
        for name in set(last) - {"num", "time", "scores", "error_norm"}:
            assert last[name] == pytest.approx(expected[name], abs=1e-3)


def test_a_bad_target_is_refused_before_training(tmp_path, capsys):
    trainer = ours.BaseTrainer()
    trainer.append(X[0], Y[0])
    with pytest.raises(FileNotFoundError):
        trainer.train(tmp_path / "missing" / "model")
    assert not capsys.readouterr().out
    trainer.train("")
    assert "Iteration #1" in capsys.readouterr().out
    trainer.append([{"a": "b\0c"}], ["O"])
    with pytest.raises(ValueError, match="NUL"):
        trainer.train(tmp_path / "model")
    assert "Iteration #1" not in capsys.readouterr().out
    trainer.clear()
    with pytest.raises(ValueError, match="no data"):
        trainer.train(tmp_path / "model")


def test_tagging_imports_no_heavy_library(path):
    program = f"""
import sys, margrave.compat.pycrfsuite as library
with library.Tagger().open({path!r}) as tagger:
    tagger.probability(tagger.tag([{{"word": "w1", "nested": {{"n": 1}}}}, ["bias"]]))
print([name for name in ("numba", "scipy", "sklearn") if name in sys.modules])
"""
    runs = [subprocess.check_output([sys.executable, "-c", program]) for _ in "12"]
    assert runs[-1].strip() == b"[]"  # the first may have compiled
