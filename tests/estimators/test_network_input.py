"""What a network takes as a column, and how it holds later data to the training data."""

import enum
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import margrave as mg

Y = np.repeat([0, 1], 20)
X = pd.DataFrame(
    {
        "town": np.where(np.arange(40) < 17, "New York", "Orléans"),
        "owner": np.where(np.arange(40) % 5 < 1 + 3 * Y, "Yes", "No"),
        "rooms": np.arange(40) % 3 + Y,
        "width (cm)": (np.random.default_rng(0).normal(size=40) + Y).round(1),
    }
)


def counted(X, y=Y, **options):
    return mg.BayesianNetwork(solver="ml", **options).fit(X, y)


@pytest.mark.parametrize(
    "later",
    [
        X[X.columns[::-1]],
        X.rename(columns=str.upper),
        X.to_numpy(),
        pd.DataFrame(X.to_numpy()),
        X.assign(owner=X.owner.str.lower() + " "),
        X.assign(town=[unicodedata.normalize("NFD", town) for town in X.town]),
        X.astype(str),
        X.astype({"rooms": float, "width (cm)": np.float32}),
    ],
)
def test_the_spelling_of_later_data_does_not_matter(later):
    assert_array_equal(counted(X).predict_proba(later), counted(X).predict_proba(X))


def test_both_forms_of_an_accent_are_one_state():
    towns = [unicodedata.normalize(("NFC", "NFD")[k % 2], town) for k, town in enumerate(X.town)]
    assert_allclose(counted(X.assign(town=towns)).tables_["town"], counted(X).tables_["town"])


def test_a_column_or_labels_of_which_no_value_is_known_are_refused():
    model = counted(X)
    with pytest.raises(ValueError, match=r"column 'owner' of X.*'N', 'Y'.*'No', 'Yes'"):
        model.predict(X.assign(owner=X.owner.str[0]))
    with pytest.raises(ValueError, match=r"of y.*5, 6.*0, 1"):
        model.score(X, Y + 5)
    assert model.score(X, Y.astype(str)) == model.score(X, Y) > 0.9
    assert_array_equal(
        model.predict(X[:2].assign(owner="?")), model.predict(X[:2].assign(owner=None))
    )
    whole = counted(X.assign(y=Y), None, targets="y")
    assert_array_equal(whole.predict(X.assign(y="?")), model.predict(X))


@pytest.mark.parametrize(
    ("name", "ids"), [("index", np.arange(40)), ("PassengerId", 500 + 3 * np.arange(40))]
)
def test_a_column_that_counts_the_rows_is_no_input(name, ids):
    model, wanted = counted(pd.DataFrame({name: ids}).join(X)), counted(X).predict_proba(X)
    assert_allclose(model.predict_proba(X.assign(**{name: ids[::-1]})), wanted)
    assert_allclose(model.predict_proba(X), wanted)
    assert counted({name: ids}).score({name: ids}, Y) == 1


def test_names_that_hardly_repeat_are_no_input():
    with pytest.warns(UserWarning, match="'name' was left out"):
        model = counted(X.assign(name=[f"a{k}" for k in range(40)]))
    later = X.assign(name=[f"b{k}" for k in range(40)])
    assert_allclose(model.predict_proba(later), counted(X).predict_proba(X))


@pytest.mark.parametrize(
    "y",
    [
        np.where(np.arange(40) % 7, Y, -100),
        np.where(np.arange(40) % 7, Y, np.nan),
        pd.Series(Y, dtype="Int64").where(np.arange(40) % 7 > 0),
        np.ma.array(Y, mask=np.arange(40) % 7 == 0),
    ],
)
def test_an_unknown_label_is_no_class(y):
    is_known, columns = np.arange(40) % 7 > 0, X[["town", "owner"]]
    model, wanted = counted(columns, y), counted(columns[is_known], Y[is_known])
    assert_allclose(model.predict_proba(columns), wanted.predict_proba(columns))
    assert model.score(columns, y) == wanted.score(columns[is_known], Y[is_known])


def test_masked_is_missing():
    values = X[["rooms", "width (cm)"]].to_numpy()
    masked = np.ma.array(values, mask=np.arange(80).reshape(40, 2) % 7 == 0)
    wanted = counted(masked.filled(np.nan)).predict_proba(masked.filled(np.nan))
    assert_array_equal(counted(masked).predict_proba(masked), wanted)


@pytest.mark.parametrize("dtype", [complex, "datetime64[ns]", "timedelta64[ns]"])
def test_complex_numbers_and_times_are_refused(dtype):
    later = X.assign(rooms=X.rooms.to_numpy().astype(dtype))
    for call in counted, counted(X).predict:
        with pytest.raises((TypeError, ValueError), match="column 'rooms'"):
            call(later)


@pytest.mark.parametrize("bases", [(enum.Enum,), (str, enum.Enum)])
def test_enums_stand_for_their_values(bases, tmp_path):
    class Answer(*bases):
        NO, YES = "No", "Yes"

    answers = list(map(Answer, X.owner))
    model = counted(X.assign(owner=answers))
    assert_array_equal(model.predict_proba(X), counted(X).predict_proba(X.assign(owner=answers)))
    counted(X[["owner"]], answers).save(tmp_path / "m")
    assert mg.load(tmp_path / "m").predict(X)[0] is answers[0]
    assert mg.load(tmp_path / "m").score(X, X.owner.to_numpy()) == 1


def test_intervals_are_states(tmp_path):
    ages = pd.DataFrame({"age": pd.cut(np.arange(40) + 1, [0, 5, 20, 40])})
    counted(ages).save(tmp_path / "m")
    model = mg.load(tmp_path / "m")
    assert model.states_["age"] == ["(0, 5]", "(5, 20]", "(20, 40]"]
    assert model.score(ages, Y) == 1
    ages.loc[0, "age"] = np.nan  # which makes the ends floats
    assert_array_equal(model.predict(ages)[1:], Y[1:])


def test_a_bif_file_gives_the_network_back(tmp_path):
    model = counted(X)
    model.to_bif(tmp_path / "x.bif")
    back = mg.BayesianNetwork.from_bif(tmp_path / "x.bif", targets="class")
    assert (back.states_, back.edges_, back.bins_) == (model.states_, model.edges_, model.bins_)
    assert_allclose(back.predict_proba(X), model.predict_proba(X))


def test_a_weight_is_as_many_repeats():
    repeats = np.random.default_rng(0).integers(4, size=40)
    model = mg.BayesianNetwork(solver="ml").fit(X, Y, sample_weight=repeats)
    wanted = counted(X.loc[X.index.repeat(repeats)], Y.repeat(repeats))
    assert_allclose(model.predict_proba(X), wanted.predict_proba(X))


def test_a_readers_columns_are_matched_by_name(tmp_path):
    table = X.assign(y=Y)[["rooms", "width (cm)", "y"]]
    table.to_csv(tmp_path / "a.csv", index=False)
    table[["width (cm)", "rooms", "y"]].to_csv(tmp_path / "b.csv", index=False)
    (first, y), (later, _) = (mg.formats.read_csv(tmp_path / name) for name in ("a.csv", "b.csv"))
    counted(first, y).save(tmp_path / "m")
    assert_array_equal(
        mg.load(tmp_path / "m").predict_proba(later), counted(first, y).predict_proba(first)
    )


def test_its_name_says_whether_a_column_that_counts_up_is_an_input():
    weeks, noise = np.arange(1, 61), np.arange(60) % 2
    y = np.where(weeks > 30, "late", "early")
    for name, is_input in ("week", True), ("id", False), ("", False):
        X = {name: weeks, "noise": noise}
        assert (mg.BayesianNetwork().fit(X, y).score(X, y) > 0.85) == is_input
    with pytest.raises(ValueError, match=r"X\[:, 1:\].*name the columns"):
        mg.BayesianNetwork().fit(np.column_stack([weeks, noise]), y)
