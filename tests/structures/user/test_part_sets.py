import itertools

import numpy as np
import pytest

from margrave.structures.user.decoder import Decoder, PartSets
from tests.structures.conformance import Conformance, Listing

SIZES = [3, 2, 5]


def best_two(scores, context):
    return np.argsort(scores)[-2:]


def pairs_of(size):
    pairs = itertools.combinations(range(size), 2)
    return Listing(size, [([int(k in pair) for k in range(size)], pair) for pair in pairs])


class TestPartSets(Conformance):
    @pytest.fixture
    def sample(self):
        decoder = Decoder(best_two, None, [np.zeros(0, np.int64)] * len(SIZES), "")
        structure = PartSets(starts=np.cumsum([0, *SIZES]), decoder=decoder, exact=True)
        return structure, list(map(pairs_of, SIZES))
