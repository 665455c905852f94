import pytest

from margrave.structures.choice import Choice
from tests.structures.conformance import Conformance, Listing, Summing, check_rescaled_decoding


@pytest.fixture(params=[1, 2, 8, 9, 33])
def sample(request):
    listing = Listing(request.param, [((label,), [label]) for label in range(request.param)])
    return Choice.for_rows(3, request.param), [listing] * 3


class TestChoice(Conformance, Summing):
    def test_decoding_under_slack_rescaling(self, sample):
        size = sample[1][0].n_parts
        check_rescaled_decoding(sample, lambda rng, _: rng.uniform(-1, 3, size).clip(0))
