"""What every kind of model offers to users, to training and to the model file."""

import functools
import io
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, ClassVar, NamedTuple, NoReturn, Protocol, Self, SupportsIndex, TypeAlias

import numpy as np

from margrave._core import checks, enums
from margrave._core.contract import Oracle, Workspace
from margrave._core.losses import cost_matrix
from margrave._core.prediction import Packed, Predictor
from margrave._core.threads import count_threads
from margrave._core.weights import Weights
from margrave._jit.arrays import Float64s, Int32s
from margrave._models.arguments import weigh_variables
from margrave._models.saving import check_summary, describe_features, describe_setting
from margrave.features.extractors.base import functions_in
from margrave.features.tables import Layout
from margrave.formats.files import StrPath
from margrave.formats.model_file import write_model

State: TypeAlias = dict[str, Any]
Scorer: TypeAlias = Callable[[Weights], float]
# Gives the oracle whose truth has the best hidden variables, and notes their quality.
Completer: TypeAlias = Callable[[Weights, Workspace], Oracle]

_SHAPING_IF_SET = {"n_hidden": 1, "order": 1, "max_segment": None}  # older pickles list none
_STORED = (
    "C_",
    "C_path_",
    "slack_",
    "summary",
    "objective_",
    "duality_gap_",
    "n_iter_",
    "history_",
    "file_layout_",
)


class Settings(SimpleNamespace):
    """An estimator's parameters, by their names."""

    def __setattr__(self, name: str, value: Any) -> None:
        checks.one_of("the name of a setting", name, vars(self))
        super().__setattr__(name, value)


class Data(NamedTuple):
    """Labelled examples, as the user gave them."""

    X: Any
    y: Any
    sample_weight: Any = None
    classes: Sequence[Any] = ()  # labels to include even if y lacks them
    suffix: str = ""  # of X and y in messages, such as "_dev"


class TrainingSet(NamedTuple):
    """Labelled examples, as solvers see them."""

    oracle: Oracle
    importance: Float64s  # of each of the oracle's examples; for `OneVersusAll`, of each row
    definition: str = ""  # what else must be equal for a warm start to reuse duals
    unselected: Float64s | None = None  # the weights of examples that only calibration may use
    complete: Completer | None = None  # for hidden variables that the oracle knows nothing of


class Labelled(NamedTuple):
    """Examples packed for prediction, and the true label of each of their variables."""

    packed: Packed
    truth: Int32s  # -1 for a label that is unknown, or that the model lacks
    importance: Any = None  # of each variable in a score; by default all count alike


class SolverTraits(Protocol):
    """What a model may ask about the solver for which it prepares examples."""

    is_online: ClassVar[bool]
    needs_loss: ClassVar[bool]
    is_likelihood: ClassVar[bool]
    bytes_per_weight: ClassVar[int]


class Model:
    """A plain model. Its public methods and attributes are those that its estimator has too.

    It starts with settings alone. `prepare` learns its labels and features, and training then
    calls `finish`. Or `restored` makes it whole from a file.
    """

    kind: ClassVar[str]  # its estimator's name, which model files hold
    variant: ClassVar[str] = ""  # follows the kind in files, if the estimator has several models
    shaping: ClassVar[tuple[str, ...]] = ()  # the settings that decide what each weight means
    stored: ClassVar[tuple[str, ...]] = ()  # attributes that a file holds as they are, if set
    training_kernels: ClassVar[tuple[Any, ...]] = ()  # those that take long to compile
    usual_slack: ClassVar[str] = "squared"  # for short examples, if the solver can train it

    background: int | None = None  # the index of a label that marks nothing, and is not reported
    is_shrunk = False  # then its file is as small as can be
    classes_: Any
    layout: Layout  # if its weights are tables
    weights: Weights
    C_: float
    C_path_: list[dict[str, float]]  # only after a search
    slack_: str
    summary: dict[str, Any] | None = None  # of the training data, if a stream may go on from it
    n_iter_: int
    objective_: float | None
    duality_gap_: float | None
    history_: list[dict[str, Any]]
    file_layout_: dict[str, Any]  # only if it was trained on a file

    def __init__(self, settings: Settings) -> None:
        self.settings, self.predictor = settings, Predictor()
        self.agreed: dict[str, Any] = {}  # by `settle`, for all shards on a cluster
        self.fitted_shape = self.shaped_by()  # as in training, whatever is set later
        self.composes = True  # accents, to NFC; not in a run resumed from release 0.1
        self.sees_all_data = False  # in one call of `prepare`, and so may fit its weights to that
        self.n_seen = 0  # examples, in all the batches so far
        self.memory: Any = None  # what the solver needs to go on

    def __repr__(self) -> str:
        return f"<the plain model of a {self.kind}>"

    @property
    def fit(self) -> NoReturn:
        raise AttributeError("a plain model only predicts; margrave.load gives the estimator")

    partial_fit = calibrate = set_params = fit

    def __setattr__(self, name: str, value: Any) -> None:
        """Take a setting as the estimator would, rather than ignore it."""
        is_setting = name in vars(vars(self).get("settings", Settings()))
        object.__setattr__(self.settings if is_setting else self, name, value)

    @property
    def n_jobs(self) -> int:
        return count_threads(self.settings.n_jobs)

    @property
    def has_hidden(self) -> bool:
        """Say whether the settings ask for hidden variables, which the truth does not give."""
        return checks.integer("n_hidden", getattr(self.settings, "n_hidden", 1)) > 1

    @property
    def is_finished(self) -> bool:
        return hasattr(self, "history_")

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of parts, such as tokens or nodes, that get the right label.

        Parameters
        ----------
        X, y : iterables
        sample_weight : array of shape (n_examples,), optional
            How much each part of an example counts.

        Returns
        -------
        float
        """
        return self.scorer(Data(X, y, sample_weight))(self.weights)

    def save(self, path: StrPath) -> None:
        """Write the model to one file, which `margrave.load` reads.

        Parameters
        ----------
        path : str or path-like
            An existing file is replaced only once the new one is whole.
        """
        write_model(path, self.content(), is_tight=self.is_shrunk)

    def but(self, **changes: Any) -> Self:
        """Return a model that shares all other attributes. `copy.copy` would go through a file."""
        alias = object.__new__(type(self))
        vars(alias).update(vars(self), **changes)
        return alias

    # Training

    def prepare(self, data: Data, earlier: Any, solver: SolverTraits) -> TrainingSet:
        """Learn labels and features, after those of any earlier model, and pack the examples."""
        raise NotImplementedError

    def labelled(self, data: Data) -> Labelled:
        """Pack held-out examples, for the default `scorer` and for calibration."""
        raise NotImplementedError

    def scorer(self, data: Data) -> Scorer:
        """Pack held-out examples once, and return what scores any weights on them."""
        best = self.predictor.best
        return self.scorer_by(lambda packed, weights: best(packed, weights, self.n_jobs)[0], data)

    def scorer_by(self, decode: Callable[[Packed, Weights], Any], data: Data) -> Scorer:
        """Do the same, with a function that chooses the labels."""
        packed, truth, importance = self.labelled(data)
        if data.sample_weight is not None:
            importance = weigh_variables(data.sample_weight, packed.structure.starts, importance)

        def score(weights: Weights) -> float:
            return float(np.average(decode(packed, weights) == truth, weights=importance))

        return score

    def carry(self, earlier: Any, weights: Weights) -> Weights:
        """Copy weights from an earlier model's layout into this one's, for an online solver."""
        raise NotImplementedError

    def aligned(self, earlier: Any) -> Any:
        """Return an earlier model of the same data, with its weights in this one's order."""
        return earlier

    def shaped_by(self) -> dict[str, Any]:
        """Return what must not change if training is to go on from these weights, by name."""
        shape = {name: getattr(self.settings, name) for name in self.shaping}
        for name, default in _SHAPING_IF_SET.items():
            if (value := getattr(self.settings, name, default)) != default:
                shape[name] = value
        return {name: x.tolist() if isinstance(x, np.ndarray) else x for name, x in shape.items()}

    def known_labels(self, data: Data, earlier: Any) -> list[Any]:
        inherited = [] if earlier is None else earlier.classes_.tolist()
        return [*data.classes, *self.agreed.get("labels", ()), *inherited]

    def finish(
        self,
        weights: Weights,
        objective: float | None = None,
        gap: float | None = None,
        history: Sequence[dict[str, Any]] = (),
    ) -> None:
        self.weights, self.objective_, self.duality_gap_ = weights, objective, gap
        self.n_iter_, self.history_ = max(len(history), 1), list(history)

    # Training on a cluster

    def check_shardable(self) -> None:
        """Refuse the settings with which shards would not add up to the same objective."""

    def survey(self, data: Data) -> Any:
        """Summarise a shard for `settle`, on a worker."""

    def settle(self, surveys: list[Any]) -> dict[str, Any]:
        """Return what `prepare` must find in ``agreed`` to treat a shard as part of the whole."""
        return {}

    # Files and pickles

    def state(self) -> State:
        """Return what it takes to predict, as plain values and arrays. The keys never change."""
        raise NotImplementedError

    def restore(self, state: State) -> None:
        """Undo `state`, checking all that a kernel would trust."""
        raise NotImplementedError

    def saved_settings(self) -> dict[str, Any]:
        """Return the settings for a file, or refuse if it cannot hold this model."""
        given = vars(self.settings).items()
        saved = {name: enums.all_plain(describe_setting(value)) for name, value in given}
        if "features" in saved:
            saved["features"] = describe_features(self.settings.features)
        if np.ndim(saved.get("loss", 0)) == 2:  # a data frame may list the labels in any order
            saved["loss"] = cost_matrix(self.settings.loss, self.loss_labels())
        return saved

    def loss_labels(self) -> list[Any]:
        """Return what the rows and columns of a ``loss`` matrix stand for."""
        return list(self.classes_.tolist())

    def whole_state(self) -> State:
        names = [name for name in (*_STORED, *self.stored) if hasattr(self, name)]
        own = {name: getattr(self, name) for name in names}
        return own | self.state() | {"_n_seen": self.n_seen}

    def content(self) -> dict[str, Any]:
        """Return what the model's file holds. Keys with an outer underscore have their section."""
        parameters, state = self.saved_settings(), self.whole_state()
        if labels := state.get("labels"):
            state["labels"] = list(map(enums.plain, labels))
            state |= {"_enum": address} if (address := enums.address_of(labels)) else {}
        plain = {key: state.pop(key) for key in list(state) if key.strip("_") != key}
        kind = self.kind + self.variant
        return {"kind": kind, "parameters": parameters, "plain": plain, "state": state}

    @classmethod
    def restored(cls, settings: Settings, state: State) -> Self:
        """Undo `whole_state`."""
        model = cls(settings)
        model.objective_, model.duality_gap_, model.history_ = None, None, []  # if saved mid-fit
        for name in "n_iter_", *state.keys() & {*_STORED, *cls.stored}:
            setattr(model, name, state[name])
        if not isinstance(state.get("file_layout_", {}), dict):
            raise ValueError("its record of the training file is damaged")
        model.n_seen = checks.integer("its count of examples", state.get("_n_seen", 0), 0, 2**53)
        if "_enum" in state:
            state = state | {"labels": enums.as_members(state["labels"], state["_enum"])}
        model.restore(state)
        if model.summary is not None:
            check_summary(model.summary, getattr(model, "layout", Layout({})))
        return model

    def pickled(self) -> State:
        """Return what an estimator's pickle holds: more than a file, and users' own objects too."""
        state, shape = self.whole_state(), self.fitted_shape
        if hasattr(self, "rules"):
            state["_fitted_rules"] = list(self.rules.fitted)
        kind = self.kind + self.variant
        return {"kind": kind, "state": state, "memory": self.memory, "shaped_by": shape}

    @classmethod
    def unpickled(cls, settings: Settings, saved: State) -> Self:
        given = dict(vars(settings))
        if "constraints" in given:  # those of the fit, as any set since may be invalid
            settings.constraints = list(saved["state"]["_fitted_rules"])
        model = cls.restored(settings, saved["state"])
        vars(settings).update(given)
        model.memory, model.fitted_shape = saved["memory"], saved["shaped_by"]
        return model

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if not self.is_finished:  # on its way between a cluster's workers, and never stored
            return super().__reduce_ex__(protocol)
        from margrave._models.loading import load_predictor

        write_model(file := io.BytesIO(), self.content())
        file.seek(0)
        structure = getattr(self.settings, "structure", None)
        functions = functions_in(getattr(self.settings, "features", None))
        return functools.partial(load_predictor, structure=structure, functions=functions), (file,)
