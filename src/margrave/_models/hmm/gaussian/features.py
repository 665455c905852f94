"""Score a chain's parts from readings, with the weights that `axes` describes."""

import math

import numpy as np

from margrave._core.contract import Features, Workspace
from margrave._core.scratch import Scratch, copy, scratch_for
from margrave._core.weights import Vectors, Weights
from margrave._jit import EMPTY, Ints, compiled, inline, resize
from margrave._jit.arrays import Float64s, Int64s
from margrave._jit.simd import dot, span
from margrave._models.hmm.gaussian.axes import Axes
from margrave._models.hmm.gaussian.densities import FARTHEST

_scratch = scratch_for(__name__, Scratch)


class GaussianFeatures(Features):
    """It takes only float64 weights."""

    starts: Int64s
    readings: Float64s  # tokens × streams
    n_states: int
    n_streams: int
    means: Float64s  # states × streams
    narrowness: Float64s  # 1 / the scales, likewise
    turns: Float64s  # states × axes × streams; empty if the axes are the streams
    # On turned axes, a token that lacks some readings is not linear in the weights.
    places: Int64s = EMPTY  # if there are such tokens: where each one's scores are given, or -1
    given: Float64s = EMPTY
    # Each token's best state scores 0, or one wild reading would round away its neighbours' scores.
    is_relative: bool = True

    @classmethod
    def of(cls, axes: Axes, readings: Float64s, starts: Int64s) -> "GaussianFeatures":
        n_states, n_streams = axes.origin.means.shape
        return cls(
            n_weights=axes.size + n_states * (1 + n_states),
            largest_value=1.0,
            starts=starts,
            readings=readings.ravel(),
            n_states=n_states,
            n_streams=n_streams,
            means=axes.origin.means.ravel(),
            narrowness=1 / axes.origin.scales.ravel(),
            turns=np.ravel(axes.turns) if axes.is_turned else EMPTY,
        )

    def favours_float32(self) -> bool:
        return False

    @compiled
    def score(self, example: int, weights: Weights, work: Workspace) -> None:
        first, n, width = self.starts[example], self.n_states, self.n_streams
        end = (self.starts[example + 1] - first) * n
        scores = resize(work.scores, end + n * (2 + n))
        room = resize(_scratch(work).floats, 2 * width)
        for token in range(first, self.starts[example + 1]):
            own, best = span(scores, (token - first) * n, n), -math.inf
            place = self.places[token] if len(self.places) else -1
            for state in range(n):
                if place >= 0:
                    own[state] = self.given[place * n + state]
                else:
                    terms = span(weights.double, 3 * state * width, 3 * width)
                    _locate(self, token, state, room)
                    own[state] = _log_density(span(room, 0, width), terms)
                best = max(best, own[state])
            for state in range(n if self.is_relative else 0):
                own[state] -= best
        chain = span(weights.double, 3 * n * width, n * (1 + n))
        copy(chain, span(scores, end, n), n)
        span(scores, end + n, n)[:] = 0.0  # an HMM has no probability of ending
        copy(span(chain, n, n * n), span(scores, end + 2 * n, n * n), n * n)

    @compiled
    def expand(self, example: int, parts: Ints, vectors: Vectors) -> None:
        first, n, width = self.starts[example], self.n_states, self.n_streams
        end = (self.starts[example + 1] - first) * n
        most, size = parts.size * (3 * width + 1), 0
        indptr, indices = resize(vectors.indptr, parts.size + 1), resize(vectors.indices, most)
        values = resize(vectors.values, most + 2 * width)
        indptr[0], room = 0, span(values, most, 2 * width)
        for position in range(parts.size):
            part = parts.data[position]
            if part < end:
                _locate(self, first + part // n, part % n, room)
                for axis in range(width):
                    z, at = room[axis], 3 * (part % n * width + axis)
                    if not math.isnan(z):
                        indices[size], indices[size + 1], indices[size + 2] = at, at + 1, at + 2
                        values[size], values[size + 1], values[size + 2] = 1.0, z, -z * z / 2
                        size += 3
            elif part < end + n or end + 2 * n <= part < end + n * (2 + n):
                cell = part - end if part < end + n else part - end - n
                indices[size], values[size], size = 3 * n * width + cell, 1.0, size + 1
            indptr[position + 1] = size
        vectors.indices.size = vectors.values.size = size


@inline
def _locate(features: GaussianFeatures, token: int, state: int, room: Float64s) -> None:
    """Fill the first half of ``room`` with a token's place on a state's axes, or with NaN."""
    n, is_turned = features.n_streams, len(features.turns) > 0
    readings, point = span(features.readings, token * n, n), span(room, n * is_turned, n)
    means, narrowness = span(features.means, state * n, n), span(features.narrowness, state * n, n)
    for k in range(n):
        z = (readings[k] - means[k]) * narrowness[k]
        point[k] = FARTHEST if z > FARTHEST else -FARTHEST if z < -FARTHEST else z
    for k in range(n * is_turned):
        room[k] = dot(point, span(features.turns, (state * n + k) * n, n))


@inline
def _log_density(point: Float64s, terms: Float64s) -> float:
    total = 0.0
    for k in range(len(point)):
        z = point[k]
        own = terms[3 * k] + z * (terms[3 * k + 1] - terms[3 * k + 2] * z / 2)
        total += 0.0 if math.isnan(z) else own
    return total
