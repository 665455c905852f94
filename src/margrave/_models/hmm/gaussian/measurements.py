"""Read sequences of numbers, and set aside the streams that cannot tell states apart."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from margrave._core.warnings import warn
from margrave._jit.arrays import Float64s, Int32s, offsets
from margrave._models.base import State
from margrave._models.hmm.gaussian.densities import Gaussians
from margrave._models.hmm.gaussian.estimation import moments
from margrave._models.hmm.observations import aligned, listed
from margrave.features.encoder import Batch
from margrave.features.frames import Name, checked_column_names
from margrave.features.readings import checked_readings
from margrave.features.rows import LARGEST_VALUE
from margrave.features.symbols import read_streams

_ENOUGH = 20  # readings, to judge a stream by
_SAMPLED = 200
_FAR = 30  # standard deviations
_SWAMPED = 20  # a standard deviation, over the distance between the quartiles


class Readings(NamedTuple):
    batch: Batch
    values: Float64s  # tokens × streams, with NaN for those that are missing


def read_numbers(X: Any, what: str, names: list[Name], n_streams: int | None = None) -> Readings:
    X = aligned(listed(X), names, what)
    if (found := _read_arrays(X)) and n_streams in (None, found.values.shape[1]):
        return found
    batch, columns = read_streams(X, what, n_streams)

    def read(stream: int) -> Float64s:
        return checked_readings(
            columns[stream],
            lambda row: f"{what}, {batch.place_of_row(row)}, {_title(names, stream)}",
            ". emissions='gaussian' takes no symbols",
        )

    return Readings(batch, np.column_stack(list(map(read, range(len(columns))))))


class Measurements(NamedTuple):
    """The streams of training. An idle one has the same Gaussian in all states, and no weights."""

    names: list[Name]
    is_idle: NDArray[np.bool_]
    idle: Gaussians  # as if of one state

    @classmethod
    def learn(cls, values: Float64s, names: list[Name], states: Int32s, weights: Float64s) -> Self:
        """Take the tokens that have a state and a weight."""
        uses, means, scales = moments(values, weights)
        if not uses.all():
            title = _title(names, uses.argmin())
            raise ValueError(f"every reading of {title} is missing, or has no state or no weight")
        is_idle = scales == 0
        clocks = [k for k in np.flatnonzero(~is_idle) if _is_clock(values[:, k], states)]
        for stream in clocks if len(clocks) < np.sum(~is_idle) else ():
            warn(f"{_title(names, stream)} only ever rises, as a clock does, so states ignore it")
            is_idle[stream] = True
        _warn_of_strays(values, names, states, weights)
        scales = np.where(scales > 0, scales, 1.0)
        return cls(names, is_idle, Gaussians(means[None, is_idle], scales[None, is_idle]))

    def read(self, X: Any, what: str = "X") -> Readings:
        return read_numbers(X, what, self.names, len(self.is_idle))

    def active(self, values: Float64s) -> Float64s:
        return values[:, ~self.is_idle] if self.idle.means.size else values

    def with_idle(self, active: Gaussians) -> Gaussians:
        """Return the Gaussians over all the streams."""
        shape, places = (len(active.means), len(self.is_idle)), np.flatnonzero(~self.is_idle)
        means, scales, correlations = np.empty(shape), np.empty(shape), None
        means[:, places], means[:, self.is_idle] = active.means, self.idle.means
        scales[:, places], scales[:, self.is_idle] = active.scales, self.idle.scales
        if active.correlations is not None:
            correlations = np.tile(np.eye(shape[1]), (shape[0], 1, 1))
            correlations[:, places[:, None], places] = active.correlations
        return Gaussians(means, scales, correlations)

    def warn_if_far(self, active: Float64s, gaussians: Gaussians) -> None:
        """Far from all the states the widest one wins, which nothing in the result would show."""
        if len(active) < _ENOUGH:
            return
        sample, reach = active[:: 1 + len(active) // _SAMPLED], _FAR * gaussians.scales
        least, most = (gaussians.means - reach).min(axis=0), (gaussians.means + reach).max(axis=0)
        is_far = ((sample < least) | (sample > most)).sum(axis=0) > len(sample) / 2
        if is_far.any():
            title = _title(self.names, np.flatnonzero(~self.is_idle)[is_far.argmax()])
            warn(
                f"most readings of {title} are over {_FAR} standard deviations from every state. "
                "Has its unit or origin changed?"
            )

    def state(self) -> State:
        return {"streams": self.names, "is_idle": self.is_idle, "idle": list(self.idle[:2])}

    @classmethod
    def from_state(cls, state: State) -> Self:
        is_idle, idle = np.array(state["is_idle"], bool), np.array(state["idle"], np.float64)
        if is_idle.ndim != 1 or not len(is_idle) or idle.shape != (2, 1, is_idle.sum()):
            raise ValueError("its streams do not fit its Gaussians")
        names = checked_column_names(state["streams"], len(is_idle))
        return cls(names, is_idle, Gaussians(*idle).checked())


def _read_arrays(X: Any) -> Readings | None:
    """Join arrays of usable numbers at once; leave all else, and its errors, to the slow way."""
    if type(X) is np.ndarray and X.ndim > 1 and X.shape[1:] != (1,):
        X = list(X)
    if not (isinstance(X, list) and set(map(type, X)) == {np.ndarray} and X[0].ndim in (1, 2)):
        return None
    if {(s.dtype.kind in "biuf", s.ndim, s.shape[1:]) for s in X} != {
        (True, X[0].ndim, X[0].shape[1:])
    }:
        return None
    values = np.concatenate(X, dtype=np.float64)
    if not values.size or (np.abs(values) > LARGEST_VALUE).any():
        return None
    return Readings(Batch(X, offsets(list(map(len, X)))), values.reshape(len(values), -1))


def _is_clock(readings: Float64s, states: Int32s) -> bool:
    """Later readings would all lie beyond these. Data that is sorted by its states has no clock."""
    is_seen = ~np.isnan(readings)
    steps, states = np.diff(readings[is_seen]), states[is_seen]
    if steps.min() < 0 or np.count_nonzero(steps) < _ENOUGH:
        return False
    return bool(np.count_nonzero(np.diff(states)) > 2 * len(np.unique(states)))


def _warn_of_strays(values: Float64s, names: list[Name], states: Int32s, weights: Float64s) -> None:
    """A glitch, or a code such as −9999, would widen its state until that explains nothing."""
    for state in np.flatnonzero(np.bincount(states) >= _ENOUGH):
        own = values[is_own := states == state]
        ordered, n_seen = np.sort(own, axis=0), np.sum(~np.isnan(own), axis=0)  # NaN comes last
        low, high = np.take_along_axis(ordered, np.array([n_seen // 4, n_seen * 3 // 4]), axis=0)
        is_swamped = (high > low) & (moments(own, weights[is_own])[2] > _SWAMPED * (high - low))
        for stream in np.flatnonzero(is_swamped)[:1]:
            stray = own[np.nanargmax(np.abs(own[:, stream] - low[stream])), stream]
            warn(
                f"a few readings of {_title(names, stream)}, such as {stray:g}, lie so far from "
                "the others that no Gaussian fits. Make them NaN, or use emissions='categorical'"
            )
            return


def _title(names: list[Name], stream: Any) -> str:
    return f"stream {names[stream] if names else int(stream)!r}"
