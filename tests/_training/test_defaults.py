import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.model_selection import StratifiedKFold, cross_val_score

import margrave as mg
from margrave._core.blocks import LABELS, first_parts
from margrave._core.contract import Workspace
from margrave._core.weights import Weights
from margrave._models.base import Data
from margrave._training.pieces import in_pieces
from margrave.solvers import DCD
from tests.estimators.fits import EXAMPLES


def joined(sequences, n):
    return [list(itertools.chain(*sequences[k : k + n])) for k in range(0, len(sequences), n)]


@pytest.fixture(scope="module")
def text():
    return mg.formats.read_columns(EXAMPLES / "ner-train.txt")


def test_sentences_keep_the_first_releases_objective(text):
    chosen, given = mg.SequenceTagger().fit(*text), mg.SequenceTagger(C=0.1).fit(*text)
    assert (chosen.C_, chosen.slack_) == (0.1, "squared")
    assert (chosen.coef_ == given.coef_).all()


def test_a_given_C_keeps_the_plain_objective_on_long_sequences(text):
    X, y = (joined(some, 100) for some in text)
    assert mg.SequenceTagger().fit(X, y).slack_ == "linear"
    given = mg.SequenceTagger(C=0.01, tol=0.5).fit(X, y)
    assert (given.C_, given.slack_, given._model.n_seen) == (0.01, "squared", len(X))


@pytest.mark.parametrize("features", ["words", mg.Templates("U0:%x[0,0]\nB0:%x[0,0]\nB")], ids=str)
@pytest.mark.parametrize("scheme", ["IOB2", None])
def test_pieces_score_as_the_whole_does_but_for_the_cuts(text, features, scheme):
    X, y = ([*joined(some, 30), [], some[0]] for some in text)
    model = mg.SequenceTagger(features, tag_scheme=scheme)._new_model()
    whole = model.prepare(Data(X, y, np.arange(1, len(X) + 1)), None, DCD())
    cut = in_pieces(whole)
    weights = Weights.of(np.random.default_rng(0).normal(size=model.layout.size))

    def scores(examples, name):
        features, blocks = examples.oracle.features, examples.oracle.structure.blocks()
        every, work, found = np.arange(len(examples.importance)), Workspace(), []
        firsts, sizes = first_parts(blocks, every)[name], blocks[name].sizes(every)
        for k in every:
            features.score(k, weights, work)
            found += work.scores.used()[firsts[k] :][: sizes[k]].tolist()
        return np.reshape(found, (-1, *blocks[name].shape))

    before, after = whole.oracle.structure.starts, cut.oracle.structure.starts
    assert np.diff(before).max() > 100 > np.diff(after).max()
    assert_allclose(scores(cut, LABELS), scores(whole, LABELS))
    assert_allclose(
        *(own.importance.repeat(np.diff(s)) for own, s in ((cut, after), (whole, before)))
    )
    for name in "first", "last":
        assert_allclose(scores(cut, name).sum(axis=0), scores(whole, name).sum(axis=0))
    if features != "words":
        seconds = np.setdiff1d(np.arange(before[-1]), before)
        kept = scores(whole, "transitions")[~np.isin(seconds, after)]
        assert_allclose(scores(cut, "transitions"), kept)
    if scheme:
        assert not any(tag.startswith("I-") for tag in model.classes_[cut.oracle.truth[after[:-1]]])


def test_long_sequences_may_have_unknown_labels(text):
    X, y = (joined(some, 100) for some in text)
    partly = [[None if t % 4 == 0 else tag for t, tag in enumerate(tags)] for tags in y]
    assert mg.SequenceTagger().fit(X, partly).score(X, y) > 0.9


def test_documents_take_the_passes_of_sentences(data_dir):
    X, y = (some[:500] for some in mg.formats.read_columns(data_dir / "conll2000/train.txt.gz"))
    fits = [mg.SequenceTagger().fit(joined(X[:300], n), joined(y[:300], n)) for n in (1, 100)]
    assert fits[1].duality_gap_ <= 0.05
    assert fits[1].n_iter_ <= 1.6 * fits[0].n_iter_
    assert fits[1].score(X[300:], y[300:]) > fits[0].score(X[300:], y[300:]) - 0.01


def test_proteins_need_no_options(data_dir):
    tagger = mg.SequenceTagger().fit(*mg.datasets.load_protein("train", 13))
    assert tagger.duality_gap_ <= 0.05
    assert tagger.score(*mg.datasets.load_protein("test", 13)) >= 0.62


def test_day_long_recordings_converge():
    rng = np.random.default_rng(0)
    y = [rng.integers(3, size=20).repeat(200) for _ in range(4)]
    X = [1000 * (np.eye(3)[states] + rng.normal(size=(len(states), 3))) for states in y]
    tagger = mg.SequenceTagger().fit(X[:3], y[:3])
    assert tagger.n_iter_ < 60
    assert tagger.score(X[3:], y[3:]) > 0.97


def test_likelihood_gets_a_C_of_its_own(data_dir):
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    X, y = mg.datasets.load_yeast()[:2]
    assert cross_val_score(mg.Classifier(solver="lbfgs"), X, y, cv=folds).mean() > 0.56


def test_large_costs_are_not_taken_for_noise(text):
    X, y = (joined(some * 5, 30) for some in text)
    plain = mg.SequenceTagger().fit(X, y)
    costly = mg.SequenceTagger(loss=50 * (1 - np.eye(len(plain.classes_))), max_iter=1)
    with pytest.warns(UserWarning, match="max_iter"):
        assert costly.fit(X, y).C_ == plain.C_
