import io

import numpy as np
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import confusion_matrix

import margrave as mg
from margrave import plots

X, Y = [["a", "b", "a"], ["b", "b"], ["a", "c"]], [list("PQP"), list("QP"), list("PR")]
AWKWARD = ["$\\nonsense$", "_hidden", "\x1b[2J"]


def history(*passes):
    keys = "seconds", "objective", "duality_gap", "dev_score"
    return [dict(zip(keys, figures, strict=True)) for figures in passes]


def test_suboptimality_is_against_the_best_bound_of_any_solver():
    figure = plots.plot_convergence(
        {
            "tight": history((1, 20, 0.75, 0.5), (2, 12.5, 0.2, 0.6)),
            "no bound": history((3, 11, None, 0.7)),
            "no objective": history((4, None, None, 0.8)),
        }
    )
    objective, score = figure.axes
    assert objective.get_yscale() == "log"
    assert_allclose(
        np.vstack([n.get_xydata() for n in objective.lines]), [[1, 1], [2, 0.25], [3, 0.1]]
    )
    assert [line.get_ydata()[-1] for line in score.lines] == [0.6, 0.7, 0.8]


@pytest.mark.parametrize(("other", "slack"), [("bcfw", "linear"), ("cutting-plane", "squared")])
def test_solvers_are_compared_on_one_objective(other, slack):
    tagger = mg.SequenceTagger(tol=1e-4, patience=1)
    histories = plots.compare_solvers(tagger, ["dcd", other, "perceptron"], iter(X), Y, X, Y)
    optimum = mg.SequenceTagger(tol=1e-6, slack=slack).fit(X, Y).objective_
    for name in ("dcd", other):
        assert histories[name][-1]["objective"] == pytest.approx(optimum, rel=2e-3)
    assert {entry["objective"] for entry in histories["perceptron"]} == {None}
    assert not hasattr(tagger, "classes_")


def test_confusion_has_true_labels_in_rows():
    predicted = [list("PPP"), list("QQ"), list("PS")]
    axes = plots.plot_confusion(Y, predicted).axes[0]
    expected = confusion_matrix(np.concatenate(Y), np.concatenate(predicted))
    assert [int(text.get_text() or 0) for text in axes.texts] == expected.ravel().tolist()
    with pytest.raises(ValueError, match="same lengths"):
        plots.plot_confusion(Y, predicted[::-1])


def test_transitions_are_the_models():
    tagger = mg.SequenceTagger().fit(X, Y)
    axes = plots.plot_transitions(tagger).axes[0]
    assert_array_equal(axes.images[0].get_array(), tagger.transitions_)
    with pytest.raises(ValueError, match="fitted tagger"):
        plots.plot_transitions(mg.SequenceTagger())


@pytest.mark.filterwarnings("error", "ignore::DeprecationWarning")  # of old Matplotlib's parser
def test_users_text_is_drawn_as_text():
    curves = plots.plot_convergence(dict.fromkeys(AWKWARD, history((1, 2, 0.5, 0.5))))
    for figure in (curves, plots.plot_confusion(AWKWARD, AWKWARD)):
        figure.savefig(io.BytesIO())  # mathtext would raise
    shown = [text.get_text() for text in curves.legends[0].get_texts()]
    assert shown == ["$\\nonsense$", "_hidden", "\\x1b[2J"]


def test_a_notebook_gets_a_picture_with_no_backend():
    assert plots.plot_confusion(["a"], ["a"])._repr_png_().startswith(b"\x89PNG")


@pytest.mark.filterwarnings("error")  # Matplotlib warns of each glyph that it lacks
def test_labels_use_an_installed_font_that_has_them(tmp_path, monkeypatch):
    square = TTGlyphPen(None)
    square.moveTo((0, 0))
    for corner in (0, 700), (700, 700), (700, 0):
        square.lineTo(corner)
    square.closePath()
    font = FontBuilder(1000)
    font.setupGlyphOrder([".notdef", "person"])
    font.setupCharacterMap({ord("人"): "person"})
    font.setupGlyf({".notdef": TTGlyphPen(None).glyph(), "person": square.glyph()})
    font.setupHorizontalMetrics(dict.fromkeys([".notdef", "person"], (1000, 0)))
    font.setupHorizontalHeader(ascent=800, descent=-200)
    font.setupNameTable({"familyName": "Squares", "styleName": "Regular", "psName": "Squares"})
    font.setupOS2()
    font.setupPost()
    font.save(path := str(tmp_path / "squares.ttf"))
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: [path])
    monkeypatch.setattr(
        font_manager.fontManager, "ttflist", font_manager.fontManager.ttflist.copy()
    )
    plots.plot_confusion(["人", "a"], ["人", "人"]).savefig(io.BytesIO())
    plots.plot_convergence({"人": history((1, 2, 0.5, None), (2, 1.5, 0.1, None))}).savefig(
        io.BytesIO()
    )
