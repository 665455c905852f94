"""A tagger takes a data frame with a row for each token."""

import numpy as np
import pandas as pd
import pytest

import margrave as mg


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    height = rng.normal(size=120)
    columns = {
        "sentence": np.repeat([f"s{k}" for k in range(30)], 4),
        "word": rng.choice(["Ada", "left", "Rome"], 120),
        "pos": rng.choice(["N", "V"], 120),
        "height": height,
    }
    frame = pd.DataFrame(columns, index=rng.permutation(120) + 1000)
    return frame.assign(
        tag=np.where(frame["word"] == "Ada", "B-PER", np.where(height > 0, "B-X", "O"))
    )


def sequences(frame, columns):
    groups = [own for _, own in frame.groupby("sentence", sort=False)]
    return [own[columns] for own in groups], [own["tag"].tolist() for own in groups]


@pytest.mark.parametrize("columns", [["word", "pos", "height"], ["word"], ["height"]])
@pytest.mark.parametrize("by_name", [False, True])
def test_it_learns_what_it_would_from_a_frame_for_each_sequence(frame, columns, by_name):
    table = frame[["sentence", *columns, "tag"]]
    y, groups = ("tag", "sentence") if by_name else (frame["tag"], frame["sentence"])
    tagger = mg.SequenceTagger().fit(table, y, groups=groups)
    X, labels = sequences(frame, columns)
    wanted = mg.SequenceTagger().fit(X, labels)
    assert (tagger.coef_ == wanted.coef_).all()
    predicted = tagger.predict(frame[frame.columns[::-1]], groups=groups)
    assert predicted.index.equals(frame.index)
    assert predicted.tolist() == [label for own in wanted.predict(X) for label in own]
    assert tagger.score(frame, y, groups=groups) == (predicted == frame["tag"]).mean()


@pytest.mark.parametrize("bare", [pd.Series.tolist, lambda tags: tags.astype("category").cat.codes])
def test_arrays_taken_from_the_table_are_no_inputs(frame, bare):
    table = frame[["sentence", "pos", "word", "tag"]]
    tagger = mg.SequenceTagger().fit(table, bare(frame["tag"]), groups=frame["sentence"].to_numpy())
    assert tagger.n_columns_ == 2
    assert "word.suffix2[0]=da" in tagger.get_feature_names_out()


def test_rows_of_a_sequence_need_not_be_together(frame, tmp_path):
    mg.SequenceTagger().fit(frame, "tag", groups="sentence").save(tmp_path / "model")
    model, mixed = (
        mg.load_predictor(tmp_path / "model"),
        frame.iloc[np.argsort(np.arange(120) % 4, kind="stable")],
    )
    together, apart = (model.predict_proba(own, groups="sentence") for own in (frame, mixed))
    assert list(apart.columns) == ["B-PER", "B-X", "O"]
    pd.testing.assert_frame_equal(apart.loc[frame.index], together)
    assert model.predict(frame.iloc[:0], groups="sentence").empty


def test_qualities_come_with_the_series(frame):
    tagger = mg.SequenceTagger().fit(frame, "tag", groups="sentence")
    predicted, qualities = tagger.predict(frame, groups="sentence", return_quality=True)
    assert predicted.equals(tagger.predict(frame, groups="sentence"))
    assert qualities == ["exact"] * 30


def test_several_keys_development_data_and_unknown_labels(frame):
    frame = frame.assign(document=np.arange(120) // 60, sentence=np.arange(120) // 4 % 15)
    frame.loc[frame.index[::7], "tag"] = None
    tagger = mg.SequenceTagger().fit(frame, "tag", frame, "tag", groups=["document", "sentence"])
    assert tagger.n_columns_ == 3
    assert tagger.history_[-1]["dev_score"] > 0.9


def test_features_are_named_by_their_columns(frame):
    tagger = mg.SequenceTagger().fit(frame, "tag", groups="sentence")
    names = set(tagger.get_feature_names_out())
    assert {"height", "word[0]=Ada", "word.suffix2[0]=da", "pos[0]|pos[1]=N|V"} <= names
    assert {name for name, _, _ in tagger.strongest_weights(50)} <= names
    explained = tagger.explain(frame.iloc[:4], 0).contributions
    assert {each.feature for each in explained if each.kind == "feature"} <= names
    numbers = mg.SequenceTagger().fit(frame[["height"]], frame["tag"], groups=frame["sentence"])
    assert numbers.get_feature_names_out().tolist() == ["height"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda f: (f, "tag", f["sentence"].where(np.arange(120) % 4 == 0)), "ffill"),
        (lambda f: (f.replace("Ada", None), "tag", "sentence"), "no 'word'.*keep_default_na"),
        (lambda f: (f, "tag", "speaker"), "groups is 'speaker', but the columns are"),
        (lambda f: (f, f["tag"][:5], "sentence"), "120 rows, but y has 5"),
        (lambda f: (f, f["tag"].sort_index(), "sentence"), "index in another order"),
        (lambda f: ([["a"]], [["O"]], [0]), "must be a pandas data frame"),
    ],
)
def test_mistakes_are_named(frame, change, message):
    X, y, groups = change(frame)
    with pytest.raises((ValueError, TypeError), match=message):
        mg.SequenceTagger().fit(X, y, groups=groups)
