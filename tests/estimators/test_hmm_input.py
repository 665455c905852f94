"""What an HMM takes as a sequence, and how it holds later data to the training data."""

import enum
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import cross_val_predict

import margrave as mg


def counted(X, y, **options):
    return mg.HMM(solver="ml", **options).fit(X, y)


def readings(seed, n_states=6):
    """Return separable readings beside noise, and states that say nothing of the next."""
    rng = np.random.default_rng(seed)
    y = rng.integers(n_states, size=(20, 30))
    return np.stack([y + rng.uniform(0, 0.7, y.shape), rng.normal(size=y.shape)], axis=-1), y


(X, Y), (X_LATER, Y_LATER) = readings(0), readings(1)


@pytest.mark.parametrize("solver", ["ml", "rsd"])
def test_real_numbers_are_measurements(solver, tmp_path):
    mg.HMM(solver=solver).fit(X, Y).save(tmp_path / "m")
    model = mg.load(tmp_path / "m")
    assert model.score(X_LATER, Y_LATER) > 0.99
    assert model.score(*model.sample(20, 30, 0)) > 0.85


@pytest.mark.parametrize(
    "convert", [lambda x: 1e-9 * x, lambda x: 1.8 * x + 32, lambda x: (1e6 * x).astype(int)]
)
def test_units_do_not_matter(convert):
    assert counted(convert(X), Y).predict(convert(X_LATER)) == counted(X, Y).predict(X_LATER)


@pytest.mark.parametrize("kind", [int, float])
def test_numbers_that_name_words_stay_symbols(kind):
    rng = np.random.default_rng(0)
    ids, states = rng.choice(30_000, 60, replace=False).astype(kind), rng.integers(4, size=60)
    words = rng.integers(60, size=(20, 30))
    assert counted(ids[words], states[words]).symbols_ == sorted(ids)


def test_the_number_of_bins_can_be_given():
    assert np.bincount(np.searchsorted(counted(X, Y, bins=3).bins_[1], X[..., 1].flat)).min() == 200
    assert len(counted(X, Y, bins=None).symbols_[0]) == Y.size


def test_missing_readings_are_left_out():
    masked = np.ma.array(X, mask=np.random.default_rng(0).random(X.shape) < 0.2)
    wanted = counted(masked.filled(np.nan), Y).log_likelihood(masked.filled(np.nan))
    frames = [pd.DataFrame(x).astype("Float64") for x in masked.filled(np.nan)]
    for form in masked, list(masked), masked.tolist(), frames:
        assert_array_equal(counted(form, Y).log_likelihood(form), wanted)


@pytest.mark.parametrize("wrong", ["high", np.inf])
def test_a_bad_reading_is_named(wrong):
    rows = X.tolist()
    rows[2][3][1] = wrong
    for call in lambda: counted(rows, Y), lambda: counted(X, Y).predict(rows):
        with pytest.raises(ValueError, match=r"sequence 2, token 3, stream 1 is .* measurements"):
            call()


@pytest.mark.parametrize("dtype", [complex, "datetime64[ns]"])
@pytest.mark.parametrize("form", [np.array, list, lambda X: list(map(pd.DataFrame, X))])
def test_complex_numbers_and_times_are_refused(dtype, form):
    with pytest.raises((TypeError, ValueError), match=r"Complex data|holds date"):
        counted(form(X.astype(int).astype(dtype)), Y)


def test_frames_are_matched_by_name_and_a_counter_is_no_input(tmp_path):
    def frames(X):
        ids = np.arange(Y.size).reshape(Y.shape)
        return [
            pd.DataFrame({"Id": k, "a": x[:, 0], "b": x[:, 1]}) for k, x in zip(ids, X, strict=True)
        ]

    counted(frames(X), Y).save(tmp_path / "m")
    model, later = mg.load(tmp_path / "m"), frames(X_LATER)
    assert model.predict(x[["b", "a", "Id"]] for x in later) == counted(X, Y).predict(X_LATER)
    with pytest.raises(ValueError, match=r"lacks \['a'\]"):
        model.predict([later[0].rename(columns={"a": "c"})])


def test_a_string_is_a_sequence():
    model = mg.HMM().fit(["ACGT"], ["EEII"])
    assert model.predict(pd.Series(["ACGT", "ccg", ""])) == [[*"EEII"], [*"EEI"], []]
    assert model.predict(["A"]) == [["E"]]
    assert model.score(["ACGT"], ["EEIE"]) == 0.75
    words = counted([["walk", "read"]], [["sun", "rain"]])
    for call in lambda: words.predict(["walk", "read"]), lambda: model.predict([*"ACGT"]):
        with pytest.raises(TypeError, match="list of sequences"):
            call()


def test_case_matters_only_if_training_shows_that_it_does():
    def emitted(symbols, later):
        model = counted([symbols], [list(range(len(symbols)))])
        return model.log_likelihood([[symbol] for symbol in later]).round(9).tolist()

    decomposed = unicodedata.normalize("NFD", "Él")
    assert emitted(["él", "rose", 0], ["ÉL", "Rose", "0"]) == emitted(
        ["él", "rose", 0], ["él", "rose", 0]
    )
    cased = ["Él", "él", "rose", "rose", 0]
    assert emitted(cased, [decomposed, "ROSE", "0"]) == emitted(cased, ["Él", None, 0])
    assert counted([["Él", decomposed]], [[0, 1]]).symbols_ == ["Él"]


def test_symbols_or_states_of_which_none_is_known_are_refused():
    model, x = counted(["ACGT"], [[0, 0, 1, 1]]), "ACGT" * 3
    with pytest.raises(ValueError, match=r"stream 0: they are 1, 2, but .* 'A', 'C', 'G', 'T'"):
        model.predict([[1, 2] * 6])
    with pytest.raises(ValueError, match=r"none of the values in y.*'E', 'I'.*0, 1"):
        model.score([x], ["EEII" * 3])
    assert model.score([x], ["0011" * 3]) == model.score([x], [[0, 0, 1, 1] * 3]) > 0.5
    assert len(model.predict([[None] * 12])[0]) == 12


@pytest.mark.parametrize("mark", [-100, np.nan, pd.NA])
def test_an_unknown_state_is_not_learned_or_scored(mark):
    model = counted(["ACCAA", "CA"], [[0, 1, mark, 0, 0], [mark, 1]])
    assert model.classes_.tolist() == [0, 1]
    assert_allclose(model.startprob_, [2 / 3, 1 / 3])
    assert_allclose(model.transmat_, [[2 / 4, 2 / 4], [1 / 2, 1 / 2]])
    assert_allclose(model.emissionprob_, [[4 / 5, 1 / 5], [2 / 4, 2 / 4]])
    assert counted(["AC"], [[0, 1]]).score(["ACG"], [[0, 1, mark]]) == 1


def test_margins_and_bins_are_learned_from_partly_labelled_sequences():
    y = np.where(np.random.default_rng(0).random(Y.shape) < 0.5, -100, Y)
    model = mg.HMM().fit(X, y)
    assert model.classes_.tolist() == [*range(6)]
    assert model.score(X_LATER, Y_LATER) > 0.97
    with pytest.raises(ValueError, match="takes no unknown labels"):
        mg.HMM(rescale="slack").fit(X, y)
    with pytest.raises(ValueError, match="every label in y is unknown"):
        counted(["AC"], [[None, None]])


def test_states_that_were_filled_in_do_not_set_the_temperature():
    ring = mg.datasets.make_ring_hmm(q=1.5)
    (X, y), (later, truth) = (ring.sample(600, length=20, random_state=k) for k in (0, 1))
    model = mg.HMM().fit(X, np.where(np.random.default_rng(0).random((600, 20)) < 0.6, -100, y))
    confidence = np.max(model.predict_proba(later), axis=2).mean()
    accuracy = np.mean(np.array(model.predict(later, "min-risk")) == truth)
    assert confidence == pytest.approx(accuracy, abs=0.03)


def test_padding_makes_no_new_state():
    padded, plain = (counted(["ACA"], [["in", "out", last]]) for last in ("in ", "in"))
    assert_array_equal(padded.transmat_, plain.transmat_)


def test_the_file_does_not_show_the_order_of_the_text():
    text = ["pin", 4821, "of", (("Ada", 1),), "b", 0]
    first, second = (counted([x], [[0] * 6]).symbols_ for x in (text, text[::-1]))
    assert first == second


def test_cross_val_predict_joins_sequences_of_any_length():
    y = [[*"EI" * n] for n in range(1, 7)]
    found = cross_val_predict(mg.HMM(solver="ml"), [[*"AC" * n] for n in range(1, 7)], y, cv=2)
    assert list(found) == y


def test_score_weighs_sequences():
    assert counted(["AC"], ["EI"]).score(["AC", "ACA"], ["EI", "IEI"], [3, 1]) == 6 / 9


def test_enum_states_come_back(tmp_path):
    Region = enum.Enum("Region", ["EXON", "INTRON"])
    counted(["AC"], [list(Region)]).save(tmp_path / "m")
    assert mg.load(tmp_path / "m").predict(["AC"]) == [list(Region)]


def test_a_files_named_columns_are_matched(tmp_path):
    rows = [("word", "shape", "label"), *[("a", "b", "X"), ("b", "a", "Y"), ("b", "a", "Y")] * 9]
    for name, order in ("a.tsv", (0, 1, 2)), ("b.tsv", (1, 0, 2)):
        (tmp_path / name).write_text("\n".join("\t".join(row[k] for k in order) for row in rows))
    model = counted(*mg.formats.read_columns(tmp_path / "a.tsv"))
    assert model.score(*mg.formats.read_columns(tmp_path / "b.tsv")) == 1
