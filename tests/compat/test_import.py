"""Models that python-crfsuite trained, judged by its own tagger."""

import pickle

import numpy as np
import pycrfsuite
import pytest
import sklearn_crfsuite
from numpy.testing import assert_allclose

import margrave as mg
from margrave.cli import main
from margrave.compat import CRF, import_model
from margrave.formats.crfsuite_model import read_crfsuite_model
from tests.compat.corpora import as_array, corpus

X, Y = corpus(0)


@pytest.fixture
def path(tmp_path):
    return str(tmp_path / "model.crfsuite")


def train(path, tokens, labels, **parameters):
    trainer = pycrfsuite.Trainer(params=parameters, verbose=False)
    for pair in zip(tokens, labels, strict=True):
        trainer.append(*pair)
    trainer.train(path)


@pytest.mark.parametrize("options", [{}, {"c1": 2}, {"c1": 1e6}, {"algorithm": "pa"}], ids=str)
def test_the_import_is_exact(options, path):
    theirs = sklearn_crfsuite.CRF(model_filename=path, **options).fit(X, Y)
    ours, tagger, tokens = CRF(model_filename=path), import_model(path), corpus(1)[0]
    expected = as_array(theirs.predict_marginals(tokens))
    assert (ours.classes_, ours.attributes_) == (theirs.classes_, theirs.attributes_)
    assert ours.state_features_ == pytest.approx(theirs.state_features_, abs=1e-6)
    assert pickle.loads(pickle.dumps(ours)).predict(tokens).tolist() == list(theirs.predict(tokens))
    assert_allclose(as_array(ours.predict_marginals(tokens)), expected, atol=1e-12)
    found = np.concatenate(tagger.predict_proba(tokens))
    assert_allclose(found, expected[:, np.argsort(theirs.classes_)], atol=1e-12)
    assert (tagger.tag_scheme_, tagger.temperature_) == (None, 1)


def test_any_name_is_kept(path):
    names = ["a --> b: 1.0", " lead", "line\nbreak", "}", "", "LABELS = {", "日本\r"]
    train(path, [[[name]] for name in names], [[name] for name in names])
    tagger = import_model(path)
    assert tagger.get_feature_names_out().tolist() == names
    assert tagger.predict([[[name]] for name in names]) == [[name] for name in names]


def test_the_command_imports_names_in_another_encoding(path, tmp_path, capsys):
    train(path, [[[b"a"]], [[b"\xf1"]]], [["x"], ["y"]])
    command = ["import", path, "-o", str(tmp_path / "model")]
    for arguments, status, message in [
        (command, 1, "is not utf-8"),
        ([*command, "--encoding", "nope"], 1, "unknown encoding"),
        ([*command[:3], path], 1, "would replace"),
        ([*command, "--encoding", "latin-1"], 0, "2 labels, 2 attributes"),
        (["inspect", command[-1]], 0, "ñ"),
        (["import", command[-1], "-o", path], 1, "would replace"),
        (["import", command[-1], "-o", f"{path}.new"], 1, "not a CRFsuite model"),
    ]:
        with pytest.raises(SystemExit, match=str(status)):
            main(arguments)
        assert message in "".join(capsys.readouterr())
    assert mg.load(command[-1]).predict([[["ñ"]]]) == [["y"]]


def test_a_model_of_no_data_is_refused(path):
    train(path, [], [])
    with pytest.raises(ValueError, match="trained on no data"):
        import_model(path)


def test_damage_is_refused_unless_it_is_in_a_name_or_a_weight(path, tmp_path):
    train(path, [[["a"], ["b", "c"], ["c"]]], [["x", "y", "z"]])
    whole, data = read_crfsuite_model(path), (tmp_path / "model.crfsuite").read_bytes()
    for size in [*range(60), *range(60, len(data), 97)]:
        (tmp_path / "short").write_bytes(data[:size])
        with pytest.raises(ValueError, match=r"short.*CRFsuite model"):
            read_crfsuite_model(tmp_path / "short")
    n_changed = 0
    for at in np.flatnonzero(np.convolve(list(data), np.ones(7), "same")):
        (tmp_path / "bad").write_bytes(data[:at] + bytes([data[at] ^ 1]) + data[at + 1 :])
        try:
            model = read_crfsuite_model(tmp_path / "bad")
        except ValueError:
            continue
        n_changed += not all(map(np.array_equal, model, whole))
    n_weights = np.count_nonzero(whole.states) + np.count_nonzero(whole.transitions)
    assert n_changed <= 8 * n_weights + len(whole.labels + whole.attributes)


def test_loading_crfsuites_file_points_to_the_import(path):
    sklearn_crfsuite.CRF(model_filename=path, max_iterations=1).fit(X, Y)
    with pytest.raises(ValueError, match="margrave import"):
        mg.load(path)
