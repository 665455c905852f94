"""`check_structure` passes sound structures, and names what is wrong with the others."""

import numpy as np
import pytest
import scipy.sparse

import margrave as mg
from tests.estimators.own_structures import WAYS, Joint, Parts, altered, matchings

X, Y = matchings(6)
SOUND = Joint()


def lazy(x, w):
    """Better than the truth, but blind to the last feature."""
    return SOUND.inference(x, w * [1, 1, 1, 1, 0])


def scribbling(x, y):
    x *= 2
    return SOUND.joint_feature(x, y)


def ignoring(x, y, w):
    return SOUND.inference(x, w)


@pytest.mark.parametrize(
    "structure",
    [
        *(way() for way in WAYS),
        altered(Joint, loss_augmented_inference=None),
        altered(Joint, inference=lazy, exact=False),
    ],
)
def test_a_sound_structure_passes(structure):
    assert mg.check_structure(structure, X, Y) is None


@pytest.mark.parametrize(
    ("way", "members", "method", "message"),
    [
        (Joint, {"joint_feature": lambda x, y: x[0]}, "joint_feature", "a vector"),
        (Joint, {"joint_feature": scribbling}, "joint_feature", "changed its argument 1"),
        (Joint, {"loss": lambda y, z: np.sum(y == z)}, "loss", r"loss\(y, y\) must be 0"),
        (Joint, {"loss": lambda y, z: -np.sum(y != z)}, "loss", "not negative"),
        (Joint, {"inference": lambda x, w: SOUND.inference(x, -w)}, "inference", "not maximise"),
        (Joint, {"inference": lazy}, "inference", "not maximise the score:"),
        (Joint, {"loss_augmented_inference": ignoring}, "loss_augmented_inference", "ignores"),
        (
            Joint,
            {"loss_augmented_inference": ignoring, "exact": False},
            "loss_augmented_inference",
            "ignores the loss",
        ),
        (
            Joint,
            {"loss": lambda y, z: np.sum(y != z) / 100},
            "loss_augmented_inference",
            "not maximise the score plus the loss",
        ),
        (Parts, {"from_parts": lambda x, p: p // len(x)}, "from_parts and to_parts", "came back"),
        (Parts, {"decode": lambda s, c: Parts().decode(-s, c)}, "decode", "not maximise"),
        (Parts, {"part_costs": lambda x, y: [1]}, "part_costs", "one a part"),
        (Parts, {"context": lambda x: x.fill(1)}, "context", "changed its argument 1"),
    ],
)
def test_a_broken_contract_is_named(way, members, method, message):
    with pytest.raises(ValueError, match=rf"^{method}, on example \d of X: .*{message}"):
        mg.check_structure(altered(way, **members), X, Y)
    assert all(map(np.array_equal, X, matchings(6)[0]))


def test_a_truth_that_the_search_cannot_return_is_named():
    y = [*Y[:4], np.zeros_like(Y[4]), Y[5]]
    with pytest.raises(ValueError, match=r"example 4 of X: .* but the truth has"):
        mg.check_structure(SOUND, X, y)


class AllButTheFullSet:
    """Any subset of 12 items, but the search never gives all of them."""

    def part_features(self, x):
        return x

    def to_parts(self, x, y):
        return np.flatnonzero(y)

    def from_parts(self, x, parts):
        return np.isin(np.arange(12), parts)

    def decode(self, scores, context):
        return np.argsort(-scores)[: min(np.sum(scores > 0), 11)]


def by_joint_features(parts):
    def search(scores):
        return parts.from_parts(None, parts.decode(scores, None))

    return altered(
        Joint,
        joint_feature=lambda x, y: y @ x,
        inference=lambda x, w: search(x @ w),
        loss_augmented_inference=lambda x, y, w: search(x @ w + 1 - 2.0 * y),
    )


@pytest.mark.parametrize(
    "structure",
    [
        AllButTheFullSet(),
        altered(AllButTheFullSet, exact=False),
        by_joint_features(AllButTheFullSet()),
    ],
)
def test_a_truth_out_of_reach_is_found_where_random_weights_miss_it(structure):
    X = np.random.default_rng(0).normal(size=(2, 12, 15))
    assert mg.check_structure(structure, X, [np.arange(12) > 0] * 2) is None
    with pytest.raises(ValueError, match=r"example 1 of X: it cannot return the truth"):
        mg.check_structure(structure, X, [np.arange(12) > 0, np.ones(12, bool)])


def test_sorting_a_sparse_input_in_place_is_no_change():
    def part_features(x):
        x["features"].sum_duplicates()
        return x["features"]

    structure = altered(
        Parts,
        part_features=part_features,
        context=None,
        part_costs=None,
        marginals=None,
        to_parts=lambda x, y: y,
        from_parts=lambda x, parts: parts,
        decode=lambda scores, context: np.flatnonzero(scores > 0),
    )
    unsorted = scipy.sparse.csr_array(([1.0, 2, 3], [1, 0, 1], [0, 2, 3]))
    assert mg.check_structure(structure, [{"features": unsorted}], [[1]]) is None
