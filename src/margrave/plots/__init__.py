"""Pictures of training and of models. They need Matplotlib, the ``plot`` extra."""

import warnings
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning

from margrave._models.arguments import rereadable
from margrave.formats.wording import printable
from margrave.solvers.registry import resolve

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

__all__ = ["compare_solvers", "plot_confusion", "plot_convergence", "plot_transitions"]

_History = Sequence[Mapping[str, Any]]

_PRECISION = 1e-9  # suboptimality below this is rounding
_MOST_ANNOTATED = 26  # labels; with more, no number fits in a cell
_MOST_NAMED = 120


def compare_solvers(
    estimator: Any, solvers: Iterable[Any], X: Any, y: Any, X_dev: Any = None, y_dev: Any = None
) -> dict[str, list[dict[str, Any]]]:
    """Fit a clone of an estimator with each solver, on one objective, measuring every pass.

    Measuring is not counted as training time, and held-out data stops no solver early.

    Parameters
    ----------
    estimator : estimator
        Its settings hold for every solver. With ``slack="auto"``, all train squared slack if
        all can, and otherwise linear slack.
    solvers : iterable of str or objects from `margrave.solvers`
    X, y
        The training data.
    X_dev, y_dev : optional
        Held-out data, scored after each pass.

    Returns
    -------
    dict
        Each solver's name, with its ``history_``. The objective is None for a solver that
        minimises none, such as a perceptron, and for likelihood beside an SVM.
    """
    given = [solvers] if isinstance(solvers, str) else list(solvers)
    names = [solver if isinstance(solver, str) else repr(solver) for solver in given]
    if not names or len(set(names)) < len(names):
        raise ValueError(f"give one or more different solvers, not {', '.join(names) or 'none'}")
    resolved = [resolve(solver, estimator.slack) for solver in given]
    slack = "linear" if any(s.slacks and own == "linear" for s, own in resolved) else "squared"
    has_svm = any(solver.is_svm for solver, _ in resolved)
    X, y, X_dev, y_dev = map(rereadable, (X, y, X_dev, y_dev))
    histories: dict[str, Any] = {}
    for name, (solver, _) in zip(names, resolved, strict=True):
        own = slack if solver.slacks else "auto"
        model = clone(estimator).set_params(solver=solver, slack=own, patience=None)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            if not histories:  # or the first solver would pay for the process's start-up
                clone(model).set_params(max_iter=1, verbose=0).fit(X, y)
            model.fit(X, y, X_dev, y_dev, monitor=True)  # the history shows how far it got
        is_comparable = solver.is_svm if has_svm else solver.is_likelihood
        blank = {} if is_comparable else {"objective": None}
        histories[name] = [entry | blank for entry in model.history_]
    return histories


def plot_convergence(histories: Mapping[str, _History]) -> "Figure":
    """Draw relative primal suboptimality and held-out score against training time.

    Suboptimality is (objective − bound) / bound, for the best lower bound on the optimum that
    any solver proved. If none proved one, the lowest objective stands in for it.

    Parameters
    ----------
    histories : mapping of str to list of dict
        From `compare_solvers`, or the ``history_`` of models fitted on one objective with
        ``monitor=True``.

    Returns
    -------
    matplotlib.figure.Figure
        With a panel for each of the two that was measured, and a line for each solver.
    """
    reference, is_proved = best_bound(histories)
    panels = [key for key in ("objective", "dev_score") if _measured(histories.values(), key)]
    if not panels:
        raise ValueError("nothing to draw: give held-out data, or a solver with an objective")
    figure = new_figure(5 * len(panels) + 1.5, 4)
    lines = {}
    for panel, key in enumerate(panels, 1):
        axes = figure.add_subplot(1, len(panels), panel, xscale="log")
        for k, (name, marker) in enumerate(zip(histories, cycle("os^Dv<>"))):
            if entries := _measured([histories[name]], key):
                seconds, values = np.array([(e["seconds"], e[key]) for e in entries]).T
                if key == "objective":
                    values = np.maximum(values / (reference or 1.0) - 1, _PRECISION)
                    if not is_proved:  # the best point would be at zero by definition
                        values[values == _PRECISION] = np.nan
                marked = np.unique(np.geomspace(1, len(values), 12).round().astype(int) - 1)
                style = {"color": f"C{k}", "marker": marker, "markevery": marked.tolist()}
                (lines[name],) = axes.plot(seconds, values, markersize=4, **style)
        axes.set_xlabel("Training time (s)")
        axes.grid(alpha=0.3)
        if key == "objective":
            against = "best lower bound" if is_proved else "lowest objective"
            axes.set(yscale="log", ylabel=f"Relative suboptimality (against the {against})")
            axes.yaxis.label.set_fontsize("small")
        else:
            axes.set_ylabel("Held-out score")
            _zoom_to_the_ends(axes)
    shown = [name for name in histories if name in lines]
    legend = figure.legend([lines[n] for n in shown], ["-"] * len(shown), loc="outside right upper")
    names = [printable(str(name)) for name in shown]
    as_text = _as_text(names)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **as_text)  # set late: legends drop names like "_a"
    return figure


def plot_confusion(y_true: Any, y_pred: Any, *, ax: "Axes | None" = None) -> "Figure":
    """Draw a confusion matrix: counts, shaded by their share of the true label's row.

    Parameters
    ----------
    y_true, y_pred : sequence of labels, or of sequences of labels
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    (truth, shape), (predicted, other_shape) = _flatten(y_true), _flatten(y_pred)
    if shape != other_shape or not truth:
        raise ValueError(
            "y_true and y_pred must hold labels, in sequences of the same lengths; "
            f"they have {len(truth)} and {len(predicted)} in all"
        )
    labels = sorted({*truth, *predicted}, key=lambda label: (isinstance(label, str), label))
    numbers = {label: i for i, label in enumerate(labels)}
    counts = np.zeros((len(labels), len(labels)), int)
    np.add.at(counts, ([numbers[a] for a in truth], [numbers[b] for b in predicted]), 1)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    notes = np.where(counts > 0, counts.astype(str), "")
    titles = "True label", "Predicted label", "Share of the true label"
    return _heat_map(ax, shares, notes, labels, titles, cmap="Blues", vmin=0, vmax=1)


def plot_transitions(model: Any, *, ax: "Axes | None" = None) -> "Figure":
    """Draw the weight that a tagger gives to each pair of adjacent labels.

    Parameters
    ----------
    model : SequenceTagger
        Fitted.
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default in a new figure.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if not hasattr(model, "transitions_"):
        raise ValueError(f"this {type(model).__name__} has no transitions: give a fitted tagger")
    weights = np.asarray(model.transitions_)
    limit = float(np.abs(weights).max()) or 1.0
    notes = np.char.mod("%.2f", weights.round(2) + 0.0)  # adding 0 turns -0.00 into 0.00
    labels = np.repeat(model.classes_, len(weights) // len(model.classes_))  # for hidden states
    titles = "From", "To", "Weight"
    return _heat_map(ax, weights, notes, labels, titles, cmap="RdBu", vmin=-limit, vmax=limit)


def best_bound(histories: Mapping[str, _History]) -> tuple[float | None, bool]:
    """Return the value to measure suboptimality against, and whether it is a proved bound."""
    entries = _measured(histories.values(), "objective")
    certified = _measured([entries], "duality_gap")
    bound = max((e["objective"] * (1 - e["duality_gap"]) for e in certified), default=0.0)
    if bound > 0:
        return bound, True
    return min((entry["objective"] for entry in entries), default=None), False


def new_figure(width: float = 6, height: float = 4) -> "Figure":
    """Return a figure that needs no display, or explain how to get Matplotlib."""
    try:
        from margrave.plots._figures import Picture
    except ImportError:
        raise ModuleNotFoundError(
            "plots need the extra margrave[plot]: pip install matplotlib", name="matplotlib"
        ) from None
    return Picture((width, height), dpi=130, layout="constrained")


def _as_text(texts: list[str]) -> dict[str, Any]:
    """Return the properties with which users' text is drawn as it is, in fonts that have it."""
    from margrave.plots._figures import families_for

    return {"parse_math": False, "usetex": False, "fontfamily": families_for(texts)}


def _zoom_to_the_ends(axes: "Axes") -> None:
    """Let the first passes run off the bottom, or they would flatten all that follows."""
    curves = [np.asarray(line.get_ydata()) for line in axes.lines]
    best = max(curve.max() for curve in curves)
    span = max(2 * (best - min(curve[-1] for curve in curves)), 0.08)
    if best - span > axes.get_ylim()[0]:
        axes.set_ylim(best - span, best + span / 15)


def _measured(histories: Iterable[_History], key: str) -> list[Mapping[str, Any]]:
    return [entry for entry in chain.from_iterable(histories) if entry.get(key) is not None]


def _flatten(y: Any) -> tuple[list[Any], list[int]]:
    """Return all labels, and how many each example has."""
    examples = [[item] if np.isscalar(item) else list(item) for item in y]
    return list(chain.from_iterable(examples)), list(map(len, examples))


def _heat_map(
    axes: "Axes | None", values: Any, notes: Any, labels: Any, titles: Sequence[str], **shading: Any
) -> "Figure":
    """Draw a matrix over labels; `titles` are those of its rows, its columns and its colours."""
    n_labels = len(labels)
    if axes is None:
        side = min(2.5 + 0.35 * n_labels, 18)
        axes = new_figure(side + 1.2, side).add_subplot()
    image = axes.imshow(values, **shading)
    axes.figure.colorbar(image, ax=axes, label=titles[2], shrink=0.8)
    axes.set(ylabel=titles[0], xlabel=titles[1])
    ticks = range(0, n_labels, -(-n_labels // _MOST_NAMED))
    names = [printable(str(labels[i])) for i in ticks]
    names = [name if len(name) <= 24 else name[:23] + "…" for name in names]
    as_text = _as_text(names)
    axes.set_xticks(ticks, names, rotation=90 * (max(map(len, names)) > 3), **as_text)
    axes.set_yticks(ticks, names, **as_text)
    if n_labels <= _MOST_ANNOTATED:
        for (row, column), note in np.ndenumerate(notes):
            colour = "white" if abs(values[row, column]) > 0.6 * shading["vmax"] else "black"
            axes.text(column, row, note, color=colour, size=7, ha="center", va="center")
    figure: Figure = axes.figure.figure
    return figure


def __dir__() -> list[str]:
    return __all__
