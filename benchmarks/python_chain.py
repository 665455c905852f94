"""A structure whose inference is plain Python, and synthetic examples for it."""

from typing import Any

import numpy as np

N_LABELS, N_FEATURES, LENGTH = 5, 20, 60
_N_PAIRS = N_LABELS**2


def examples(n: int) -> tuple[list[Any], list[Any]]:
    rng = np.random.default_rng(0)
    means = rng.normal(size=(N_LABELS, N_FEATURES))
    y = [rng.integers(N_LABELS, size=LENGTH // 3).repeat(3) for _ in range(n)]
    return [(means[own] + 2 * rng.normal(size=(LENGTH, N_FEATURES))) / 8 for own in y], y


class Chain:
    def joint_feature(self, x: Any, y: Any) -> Any:
        pairs = np.bincount(y[:-1] * N_LABELS + y[1:], minlength=_N_PAIRS)
        return np.append(np.eye(N_LABELS)[y].T @ x, pairs / 8)

    def inference(self, x: Any, w: Any) -> Any:
        return _viterbi(x, w, 0)

    def loss(self, y: Any, y_hat: Any) -> int:
        return int(np.count_nonzero(y != y_hat))

    def loss_augmented_inference(self, x: Any, y: Any, w: Any) -> Any:
        return _viterbi(x, w, 1 - np.eye(N_LABELS)[y])


def _viterbi(x: Any, w: Any, costs: Any) -> Any:
    best, *later = (x @ w[:-_N_PAIRS].reshape(N_LABELS, -1).T + costs).tolist()
    pairs, labels, sources = (w[-_N_PAIRS:] / 8).reshape(N_LABELS, -1).tolist(), range(N_LABELS), []
    for scores in later:
        found = [max((best[a] + pairs[a][b], a) for a in labels) for b in labels]
        sources.append([a for _, a in found])
        best = [score + own for (score, _), own in zip(found, scores, strict=True)]
    path = [int(np.argmax(best))]
    for own in reversed(sources):
        path.append(own[path[-1]])
    return np.array(path[::-1])
