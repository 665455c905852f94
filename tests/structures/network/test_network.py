from itertools import product

import numpy as np
import pytest

from margrave.structures.network.dag import Dag
from margrave.structures.network.elimination import Network
from margrave.structures.network.plan import TableLimit
from tests.structures.conformance import Conformance, Listing, check_rescaled_decoding

SIZES = [2, 3, 1, 4, 2]
GRAPHS = {"none": [], "loops": [(3, 1), (0, 1), (1, 2), (3, 4), (0, 4), (2, 4)]}
HIDDEN = [[0], [1, 3], [0, 2, 4], [0, 1, 2, 3, 4], [1, 3]]


def listing(dag, hidden):
    scopes = [[v] for v in hidden] + [[v for v in f if v in hidden] for f in dag.families]
    scopes = [scope for scope in scopes if scope]
    shapes = [[SIZES[v] for v in scope] for scope in scopes]
    starts = np.cumsum([0, *map(np.prod, shapes)])
    outputs = []
    for labels in product(*(range(SIZES[v]) for v in hidden)):
        states = [[labels[hidden.index(v)] for v in scope] for scope in scopes]
        outputs.append((labels, starts[:-1] + list(map(np.ravel_multi_index, states, shapes))))
    return Listing(starts[-1], outputs)


@pytest.fixture(params=GRAPHS)
def sample(request):
    dag = Dag.of(range(5), SIZES, GRAPHS[request.param])
    roles = np.array([np.isin(range(5), hidden) for hidden in HIDDEN], np.uint8)
    return Network.of(dag, roles, TableLimit(1000, False)), [listing(dag, h) for h in HIDDEN]


class TestNetwork(Conformance):
    def test_decoding_under_slack_rescaling(self, sample):
        sizes = [sum(SIZES[v] for v in hidden) for hidden in HIDDEN]
        check_rescaled_decoding(sample, lambda rng, k: rng.uniform(-1, 3, sizes[k]).clip(0))

    def test_rows_with_one_pattern_share_a_plan(self, sample):
        assert sample[0].patterns.tolist() == [0, 1, 2, 3, 1]
