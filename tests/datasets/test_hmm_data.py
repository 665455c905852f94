from collections import Counter
from itertools import chain

import numpy as np
import pytest

from margrave import datasets


@pytest.mark.parametrize(
    ("split", "size", "counts"),
    [("train", 111, (9868, 4601, 3636)), ("test", 17, (1923, 849, 748))],
)
def test_protein_has_its_known_size(data_dir, split, size, counts):
    X, y = datasets.load_protein(split)
    assert (len(X), len(set(chain(*X)))) == (size, 20)
    assert Counter(chain(*y)) == dict(zip("_he", counts, strict=True))
    windows = datasets.load_protein(split, 3)[0]
    assert windows[0][0] == ("-", *X[0][:2])
    assert [[token[1] for token in tokens] for tokens in windows] == X


def test_the_ring_steps_clockwise():
    ring = datasets.make_ring_hmm()
    states = np.array(ring.sample(400, 50, 0)[1])
    assert np.mean(np.diff(states) % 10 == 1) == pytest.approx(0.73, abs=0.01)
    assert ring.loss[1].tolist() == [1, 0, 1, 2, 3, 4, 5, 4, 3, 2]
