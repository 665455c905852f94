"""The outer loop that every solver shares: stopping, certificates, history and callbacks."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from margrave._core.contract import EXACT, HEURISTIC, Oracle, Workspace
from margrave._core.pulse import stopping_when
from margrave._core.threads import keeping_threads
from margrave._core.weights import Weights
from margrave._jit import signals
from margrave._jit.decorators import working_time
from margrave.solvers.base import Run
from margrave.solvers.checkpoint import Checkpoint
from margrave.solvers.limits import SecondsLeft, within
from margrave.solvers.state import keys

Entry = dict[str, Any]
Stop = Literal[
    "tol", "max_iter", "max_time", "patience", "callback", "finished", "stalled", "interrupt"
]
_OVERFLOW = "training overflowed: scale the features down, or lower C or the rate"
_ROUNDING_GAP = 1e-6  # a run with tol=0 may come to rest this far from the optimum
_PROOF_SHARE, _PROOF_SECONDS = 0.25, 2.0  # for the exact oracle: of training's time, and at least
_ESTIMATE_LAG = 1.5  # an estimated gap lags behind the true one by about this factor


@dataclass
class Schedule:
    max_iter: int
    max_time: float = math.inf
    patience: float = math.inf
    monitor: bool = False  # measure the objective after every pass, off the clock
    is_sample: bool = False  # the run has only as much of a first pass as fits in max_time
    checkpoint: Checkpoint | None = None
    exact_oracle: Oracle | None = None  # slower than the problem's, and only for a certificate
    dev_score: Callable[[Weights], float] | None = None
    callbacks: list[Callable[[Entry], Any]] = field(default_factory=list)  # a true result stops


@dataclass
class Result:
    weights: Weights
    objective: float | None = None  # if exact or relaxed inference measured it in time
    gap: float | None = None
    apparent_gap: float | None = None  # by the outputs found, which a heuristic may understate
    quality: int = EXACT
    faulty_example: int | None = None
    stop: Stop = "max_iter"
    is_short: bool = False  # a limit stopped a dual solver above its tolerance
    is_stuck: bool = False  # it is above its tolerance, but can find no step that helps
    history: list[Entry] = field(default_factory=list)


class _Clock:
    """Counts the time spent on training, which leaves out compiling."""

    def __init__(self) -> None:
        self.began = working_time()

    def seconds(self) -> float:
        return working_time() - self.began

    def until(self, limit: float) -> SecondsLeft:
        return lambda: limit - self.seconds()

    @contextmanager
    def paused(self) -> Iterator[None]:
        seconds = self.seconds()
        yield
        self.began = working_time() - seconds


def train(run: Run, schedule: Schedule) -> Result:
    """Run passes until a rule says stop. After Ctrl-C, return the best weights so far, if any."""
    loop = _Loop(run, schedule)
    with closing(run), keeping_threads():
        stop = loop.begin()
        try:
            while stop is None:
                stop = loop.make_pass()
            result = loop.final_result()
        except KeyboardInterrupt:
            weights = loop.best or run.weights()
            if not (loop.history or weights.values.any()):
                raise
            return Result(weights, stop="interrupt", history=loop.history)
    gap = run.estimated_gap() if result.gap is None else result.gap
    last = loop.measured or result  # the result may be that of an earlier pass
    if stop in ("tol", "finished") and gap is not None and last.quality == HEURISTIC:
        stop = "stalled"  # the search finds no more to learn from, which proves nothing
    result.is_short = stop in ("max_iter", "max_time") and not (gap or 0) <= run.problem.tol
    result.is_stuck = stop == "finished" and (gap or 0) > max(run.problem.tol, _ROUNDING_GAP)
    result.stop, result.history = stop, loop.history
    return result


class _Loop:
    checkpoint_keys = keys("run", "history", "best", "best_score", "best_pass", "threshold", "stop")

    def __init__(self, run: Run, schedule: Schedule) -> None:
        self.run, self.schedule, self.clock = run, schedule, _Clock()
        self.seconds_left = self.clock.until(schedule.max_time)
        self.history: list[Entry] = []
        self.stop: Stop | None = None
        self.measured: Result | None = None  # of the latest pass
        self.best: Weights | None = None  # on the development data
        self.best_score, self.best_pass = -math.inf, 0
        # The estimated gap that is worth a full pass.
        self.threshold = _ESTIMATE_LAG * run.problem.tol

    def begin(self) -> Stop | None:
        """Go on from the checkpoint, if there is one, and say whether it had come to its end."""
        if self.schedule.checkpoint:
            if self.schedule.dev_score:
                self.best = Weights.of(self.run.weights().values)  # to be filled
            self.schedule.checkpoint.restore(self)
            self.best = self.best if self.history and self.schedule.dev_score else None
        if not self.history:
            return None
        self.clock.began = working_time() - self.history[-1]["seconds"]
        stop = self.stop if self.stop != "max_iter" else None
        return stop or ("max_iter" if len(self.history) >= self.schedule.max_iter else None)

    def after_loading(self) -> None:
        if not all(isinstance(e, dict) and isinstance(e["seconds"], float) for e in self.history):
            raise ValueError("its history is not a list of passes")
        score = self.schedule.dev_score
        if score and self.best and score(self.best) != self.best_score:
            raise ValueError("it was made with other development data")

    def make_pass(self) -> Stop | None:
        run, schedule, self.measured = self.run, self.schedule, None
        is_late = not run.run_timed_pass(self.seconds_left) or schedule.is_sample
        is_solved = False
        with within(self.seconds_left):
            is_solved = not is_late and self._is_certified()
        entry: Entry = {
            "pass": len(self.history) + 1,
            "seconds": self.clock.seconds(),
            "training_loss": run.training_loss,
            "estimated_gap": None if is_late else run.estimated_gap(),
        }
        with self.clock.paused():
            if schedule.monitor and not self.measured:
                self.measured = self._measure(run.weights())
            entry |= (
                run.details() | _figures(self.measured) | {"dev_score": self._score(entry["pass"])}
            )
            self.history.append(entry)
            answers = [callback(entry) for callback in schedule.callbacks]
        reasons: dict[Stop, bool] = {
            "tol": is_solved,
            "finished": run.finished and not schedule.is_sample,
            "callback": any(answers),
            "patience": bool(self.best) and entry["pass"] - self.best_pass >= schedule.patience,
            "max_time": is_late,
            "max_iter": entry["pass"] >= schedule.max_iter,
        }
        self.stop = next((reason for reason, holds in reasons.items() if holds), None)
        # A pass that was cut short cannot be resumed, and a callback must get to decide again.
        if schedule.checkpoint and not is_late and self.stop != "callback":
            with self.clock.paused():
                schedule.checkpoint.save(self, is_last=self.stop is not None)
        return self.stop

    def _is_certified(self) -> bool:
        estimate, tol = self.run.estimated_gap(), self.run.problem.tol
        if estimate is None or not estimate <= self.threshold:
            # One poor certificate may be chance, so it puts off the next for a few passes only.
            self.threshold = min(1.1 * self.threshold, _ESTIMATE_LAG * tol)
            return False
        self.measured = self._measure(self.run.weights())
        gap = self.measured.apparent_gap
        if gap is not None and gap > tol:
            self.threshold = estimate * math.sqrt(tol / gap)
            return False
        if self.measured.quality == HEURISTIC and self.schedule.exact_oracle:
            self.measured = self._prove(self.measured, self.schedule.exact_oracle)
        return True

    def _prove(self, found: Result, oracle: Oracle) -> Result:
        """Certify weights by one exact pass, if that is quick. A search often only lacks proof."""
        problem, verdict = self.run.problem, Workspace()
        last = self.clock.seconds() + max(_PROOF_SHARE * self.clock.seconds(), _PROOF_SECONDS)
        with stopping_when(lambda: self.clock.seconds() > last):
            answers = problem.new_answers(keeps_outputs=False)
            answers.ask(oracle, found.weights.but(is_precise=True), problem.examples, verdict)
            objective = problem.objective(found.weights, answers.slacks)
            gap = problem.regularizer.gap(objective, self.run.dual() or 0.0)
            if verdict.quality == EXACT and gap <= problem.tol:
                return Result(found.weights, objective, gap, gap)
        return found

    def _measure(self, weights: Weights) -> Result:
        run = self.run
        if run.problem.is_partial or self.schedule.is_sample or not run.problem.oracle.can_augment:
            objective = dual = None
            _finite(weights)
        else:
            objective, dual = run.primal(weights), run.dual()
            if math.isnan(objective) or not math.isfinite(dual or 0):
                raise ValueError(_OVERFLOW)
        if run.work.faulty_example >= 0 and run.work.quality != HEURISTIC:
            return Result(weights, quality=HEURISTIC, faulty_example=run.work.faulty_example)
        gap = None
        if objective is not None and dual is not None and dual <= objective * (1 + 1e-6) + 1e-12:
            gap = run.problem.regularizer.gap(objective, dual)
        # An output that the search missed may have more slack, so its objective would be too low.
        if run.work.quality == HEURISTIC:
            return Result(weights, apparent_gap=gap, quality=HEURISTIC)
        return Result(weights, objective, gap, gap, run.work.quality)

    def _measure_in_time(self, weights: Weights) -> Result:
        with within(self.seconds_left):
            return self._measure(weights)
        return Result(_finite(weights))

    def _score(self, n_passes: int) -> float | None:
        if self.schedule.dev_score is None:
            return None
        weights = self.run.weights()
        score = self.schedule.dev_score(weights)
        if score > self.best_score:
            self.best_score, self.best_pass = score, n_passes
        if score == self.best_score:  # of equals, the later is nearer the optimum
            self.best = Weights.of(weights.values)
        return score

    def final_result(self) -> Result:
        if self.best and self.history[-1]["dev_score"] < self.best_score:
            return self._measure_in_time(self.best)
        with signals.held():  # it may overwrite what `weights` needs
            self.run.conclude()
        result = self.measured or self._measure_in_time(self.run.weights())
        self.history[-1].update(_figures(result))
        return result


def _finite(weights: Weights) -> Weights:
    if not np.isfinite(weights.values).all():
        raise ValueError(_OVERFLOW)
    return weights


def _figures(result: Result | None) -> Entry:
    return {"objective": result and result.objective, "duality_gap": result and result.gap}
