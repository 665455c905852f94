"""The trainers of python-crfsuite. Solvers are imported on first use, as a tagger needs none."""

import functools
import itertools
import operator
import time
from collections.abc import Iterable, Mapping
from typing import Any

from margrave._core import checks
from margrave._core.public import public
from margrave.compat import messages
from margrave.compat.messages import LogParser, Message
from margrave.compat.tokens import as_text, plain_tokens
from margrave.formats import cqdb
from margrave.formats.files import StrPath, check_writable

# By its name here: each parameter's name in `CRF`, and its description.
_PARAMETERS = {
    "feature.minfreq": ("min_freq", "The least sum of a feature's values."),
    "feature.possible_states": ("all_possible_states", "Also make unseen state features."),
    "feature.possible_transitions": ("all_possible_transitions", "Also make unseen label pairs."),
    "c1": ("c1", "The coefficient of the L1 penalty."),
    "c2": ("c2", "The coefficient of the L2 penalty."),
    "type": ("pa_type", "The kind of slack: 0 for none, 1 for linear, 2 for squared."),
    "c": ("c", "The aggressiveness of updates."),
    "error_sensitive": ("error_sensitive", "Ask for a margin that grows with the wrong labels."),
    "averaging": ("averaging", "Average the weights over all updates."),
    "variance": ("variance", "The first variance of every weight."),
    "gamma": ("gamma", "The trade-off between the loss and the change in weights."),
    "max_iterations": ("max_iterations", "The most passes over the data."),
    "num_memories": ("num_memories", "The steps that L-BFGS remembers."),
    "epsilon": ("epsilon", "The relative gradient, or the mean loss, at which training stops."),
    "period": ("period", "The passes over which improvement is measured."),
    "delta": ("delta", "The relative improvement below which training stops."),
    "linesearch": ("linesearch", "No effect: the line search always backtracks."),
    "max_linesearch": ("max_linesearch", "No effect: the line search has its own limit."),
    "calibration.eta": ("calibration_eta", "The first learning rate that is tried."),
    "calibration.rate": ("calibration_rate", "The ratio between the rates that are tried."),
    "calibration.samples": ("calibration_samples", "The sequences on which rates are tried."),
    "calibration.candidates": ("calibration_candidates", "The good rates to choose among."),
    "calibration.max_trials": ("calibration_max_trials", "The most rates that are tried."),
}
# The defaults that CRFsuite reports, where `Parameters` spells them otherwise.
_UNUSED = {"linesearch": "MoreThuente", "max_linesearch": 20}
_REPORTED = _UNUSED | {"feature.minfreq": 0.0}
_FEATURE_LINES = ["Feature generation\n", "type: CRF1d\n"]


@public("margrave.compat.pycrfsuite")
class CRFSuiteError(Exception):
    """For programs that catch it. It is never raised, as every error here says what is wrong."""


@public("margrave.compat.pycrfsuite")
class BaseTrainer:
    """Collects sequences, trains on them as `CRF` does, and writes the model in CRFsuite's format.

    Parameters
    ----------
    algorithm : "lbfgs", "l2sgd", "ap", "pa" or "arow", default="lbfgs"
    params : dict, optional
        See `set_params`.
    verbose : bool, default=True
        Print the log.
    """

    # As in python-crfsuite, a subclass need not call ``__init__``.
    verbose: Any = None
    _algorithm = "lbfgs"
    _given: Mapping[str, Any] = {}

    @functools.cached_property
    def _data(self) -> list[tuple[list[Any], list[str], int]]:
        return []

    def __init__(self, algorithm: str | None = None, params: Any = None, verbose: Any = True):
        self.verbose = verbose
        if algorithm is not None:
            self.select(algorithm)
        self.set_params(params or {})

    def append(self, xseq: Any, yseq: Iterable[str], group: int = 0) -> None:
        """Add a copy of a labelled sequence.

        Parameters
        ----------
        xseq : sequence of tokens, or ItemSequence
        yseq : sequence of str
        group : int, default=0
            A number by which `train` can hold it out.
        """
        tokens, labels = plain_tokens(xseq), list(map(as_text, yseq))
        if len(tokens) != len(labels):
            raise ValueError(f"there are {len(tokens)} tokens, but {len(labels)} labels")
        self._data.append((tokens, labels, operator.index(group)))

    def clear(self) -> None:
        """Remove all sequences."""
        self._data.clear()

    def select(self, algorithm: str, type: str = "crf1d") -> None:
        """Choose the algorithm, and reset its parameters.

        Parameters
        ----------
        algorithm : "lbfgs", "l2sgd", "ap", "pa" or "arow"
        type : "crf1d"
        """
        from margrave.compat.parameters import Parameters

        checks.one_of("type", type, ["crf1d"])
        self._algorithm = Parameters({"algorithm": algorithm}).algorithm
        self._given = {}

    def params(self) -> list[str]:
        """Return the names of the algorithm's parameters."""
        return list(self.get_params())

    def get_params(self) -> dict[str, Any]:
        """Return the value of each of the algorithm's parameters."""
        return {**self._defaults(), **self._given}

    def set_params(self, params: Mapping[str, Any]) -> None:
        """Set several parameters.

        Parameters
        ----------
        params : dict
            By CRFsuite's names, such as "c2" and "feature.minfreq".
        """
        for name, value in params.items():
            self.set(name, value)

    def get(self, name: str) -> Any:
        """Return a parameter's value.

        Parameters
        ----------
        name : str
        """
        values = self.get_params()
        return values[checks.one_of(f"a parameter of {self._algorithm}", name, values)]

    def set(self, name: str, value: Any) -> None:
        """Set a parameter.

        Parameters
        ----------
        name : str
        value : number, bool or str
        """
        kind = type(self.get(name))
        try:
            self._given = {**self._given, name: str(value) if kind is str else kind(float(value))}
        except (TypeError, ValueError, OverflowError):
            raise ValueError(f"{name} must be a number, not {value!r}") from None

    def help(self, name: str) -> str:
        """Describe a parameter.

        Parameters
        ----------
        name : str
        """
        self.get(name)
        return _PARAMETERS[name][1]

    def message(self, message: str) -> None:
        """Receive the next piece of the log, and print it if ``verbose``.

        Parameters
        ----------
        message : str
        """
        if self.verbose:
            print(message, end="")

    def train(self, model: StrPath, holdout: int = -1) -> None:
        """Train a model, and write it.

        Parameters
        ----------
        model : str or path-like
            The file to write, or "" for none. An existing one is replaced only once it is whole.
        holdout : int, default=-1
            The group that is scored after each pass, and not trained on; -1 for none.
        """
        from margrave.compat.export import export_model
        from margrave.compat.log import TrainingLog
        from margrave.compat.parameters import Parameters
        from margrave.compat.training import train

        given = {k: x for k, x in self._given.items() if x != _UNUSED.get(k)}
        parameters = Parameters(
            {"algorithm": self._algorithm} | {_PARAMETERS[k][0]: x for k, x in given.items()}
        )
        kept: list[Any] = []
        held: list[Any] = []
        for tokens, tags, group in filter(operator.itemgetter(0), self._data):
            (held if group == holdout >= 0 else kept).append((tokens, tags))
        if not kept:
            raise ValueError("there is no data to train on: call append before train")
        X, y = zip(*kept, strict=True)
        dev = ([tokens for tokens, _ in held], [tags for _, tags in held]) if held else None
        labels = list(dict.fromkeys(itertools.chain.from_iterable(y for _, y, _ in self._data)))
        if model:
            check_writable(model)
            cqdb.write_names(labels)
        log, began = TrainingLog(), time.perf_counter()
        sizes = sum(len(y) for _, y in held), len(held)

        def begin(untrained: Any, n_features: int) -> None:
            if model and not untrained.encoder.vocabulary.text.used().all():
                cqdb.write_names(untrained.get_feature_names_out())  # refuses a NUL
            shown = {"algorithm": self._algorithm} | self.get_params()
            self._send(messages.of_features(n_features, time.perf_counter() - began, shown))

        def watch(so_far: Any, entry: Any) -> None:
            log.note(so_far, entry, dev)
            word = "Epoch" if self._algorithm == "l2sgd" else "Iteration"
            self._send(messages.of_pass(log.last_iteration, word, sizes))

        self._before_train()
        first, *rest = [f"Holdout group: {holdout + 1}\n", "\n"] * (holdout >= 0) + _FEATURE_LINES
        self._send([Message(first, "start"), *rest])
        trained = train(parameters, X, y, None, begin, watch, labels, composes=False)
        seconds, began = log.training_seconds, time.perf_counter()
        text = f"Total seconds required for training: {seconds:.3f}\n"
        self._send([Message(text, training_seconds=seconds), Message("\n", "optimization_end")])
        if model:
            self._send(["Storing the model\n"])
            export_model(trained, model)
            n_active, seconds = log.last_iteration["active_features"], time.perf_counter() - began
            text = f"Seconds required: {seconds:.3f}\n"
            self._send([f"Number of active features: {n_active}\n"])
            self._send([Message(text, storing_seconds=seconds), Message("\n", "end")])

    def _before_train(self) -> None:
        pass

    def _send(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.message(line)

    def _defaults(self) -> dict[str, Any]:
        from margrave.compat.parameters import Parameters

        own = Parameters({"algorithm": self._algorithm}).values
        values = {
            k: _REPORTED.get(k, own[key]) for k, (key, _) in _PARAMETERS.items() if key in own
        }
        return values | {"max_iterations": values["max_iterations"] or 2**31 - 1}


@public("margrave.compat.pycrfsuite")
class Trainer(BaseTrainer):
    """A `BaseTrainer` that records its log and, if ``verbose``, calls a method for each event.

    Each of those prints ``log``, the text since the event before. A subclass may replace any.

    Parameters
    ----------
    algorithm, params, verbose
        As in `BaseTrainer`.

    Attributes
    ----------
    logparser : object
        Once training has begun, it has ``iterations``, ``last_iteration``, ``log``, ``last_log``,
        ``featgen_num_features``, ``featgen_seconds``, ``training_seconds`` and ``storing_seconds``.
    """

    logparser: Any = None

    def message(self, message: str) -> None:
        """Record the next piece of the log, and report any event that it ends.

        Parameters
        ----------
        message : str
        """
        parser = self.logparser
        if (event := parser.feed(message)) and self.verbose:
            more = {"featgen_progress": parser.featgen_percent, "iteration": parser.last_iteration}
            getattr(self, f"on_{event}")(parser.last_log, *[more[event]] if event in more else [])

    def on_start(self, log: str) -> None:
        """Report an event.

        Parameters
        ----------
        log : str
        """
        print(log, end="")

    on_featgen_end = on_prepared = on_prepare_error = on_optimization_end = on_end = on_start

    def on_featgen_progress(self, log: str, percent: int) -> None:
        """Report progress in making features.

        Parameters
        ----------
        log : str
        percent : int
        """
        print(log, end="")

    def on_iteration(self, log: str, info: dict[str, Any]) -> None:
        """Report a pass.

        Parameters
        ----------
        log : str
        info : dict
            Has "num", "time", "loss", "feature_norm", "active_features" and "scores". With a
            holdout, it also has "avg_f1", "item_accuracy" and their like.
        """
        print(log, end="")

    def _before_train(self) -> None:
        self.logparser = LogParser()
