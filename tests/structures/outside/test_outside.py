"""Decoding another model's scores, against enumeration."""

import itertools

import numpy as np
import pandas as pd
import pytest

from margrave.constraints import (
    arguments,
    at_most,
    count,
    decode_chain,
    decode_graph,
    decode_multilabel,
    decode_relations,
    exactly,
    excludes,
    forbid,
    has,
    implies,
    spans,
)

pytestmark = pytest.mark.filterwarnings("error")
inferences = pytest.mark.parametrize("inference", ["auto", "fast", "ilp", "lp"])


def draw(rng, *shape):
    return np.where(rng.random(shape) < 0.15, -np.inf, rng.normal(size=shape))


def judge(decode, worth, outputs, inference):
    """Hold an answer against the worth of every output; -inf is that of an illegal one."""
    best = max(map(worth, outputs))
    if best == -np.inf:
        with pytest.raises(ValueError, match=r"^no output"):
            decode(inference=inference)
        return
    answer = decode(inference=inference)
    assert answer.score == pytest.approx(worth(answer.labels))
    assert answer.score == pytest.approx(best)
    assert answer.quality == "exact"
    assert answer.bound >= best - 1e-6 if inference == "lp" else answer.bound is None


def unless(is_legal):
    return 0 if is_legal else -np.inf


def on_edges(scores, edges, ids):
    tables = np.broadcast_to(scores, (len(edges), 3, 3))
    return sum(table[ids[a], ids[b]] for table, (a, b) in zip(tables, edges, strict=True))


@inferences
@pytest.mark.parametrize("seed", range(20))
def test_chains(seed, inference):
    rng, n, tags = np.random.default_rng(seed), seed % 5, ["O", "B-X", "I-X"]
    edges = list(itertools.pairwise(range(n)))
    scores, mask = draw(rng, n, 3), draw(rng, *[len(edges)] * (seed % 2), 3, 3)
    rules = [at_most(1, spans("X")), exactly(1, "O").soft(0.5)]

    def worth(y):
        ids = [tags.index(tag) for tag in y]
        is_formed = ("O", "I-X") not in itertools.pairwise(["O", *y])
        total = scores[range(n), ids].sum() + on_edges(mask, edges, ids)
        return total - 0.5 * abs(y.count("O") - 1) + unless(is_formed and y.count("B-X") <= 1)

    def decode(**how):
        return decode_chain(scores, rules, labels=tags, transitions=mask, tag_scheme="IOB2", **how)

    judge(decode, worth, itertools.product(tags, repeat=n), inference)


@inferences
@pytest.mark.parametrize("seed", range(20))
def test_graphs(seed, inference):
    rng = np.random.default_rng(seed)
    edges = [pair for pair in itertools.permutations(range(4), 2) if rng.random() < seed / 30]
    scores, tables = draw(rng, 4, 3), draw(rng, *[len(edges)] * (seed % 2), 3, 3)
    rules = [implies(0, 1), forbid(2, 0).soft(1)]

    def worth(y):
        total = scores[range(4), y].sum() + on_edges(tables, edges, y)
        return total - sum((y[a], y[b]) == (2, 0) for a, b in edges) + unless(0 not in y or 1 in y)

    def decode(**how):
        return decode_graph(scores, rules, edges=edges, edge_scores=tables, **how)

    judge(decode, worth, itertools.product(range(3), repeat=4), inference)


@inferences
@pytest.mark.parametrize("seed", range(10))
def test_multilabel_rows(seed, inference):
    scores = draw(np.random.default_rng(seed), 4, *[2] * (seed % 2))
    table = scores if seed % 2 else np.c_[np.zeros(4), scores]
    rules = [exactly(2, list("abcd")), excludes("a", "c")]

    def worth(y):
        return table[range(4), y].sum() + unless(sum(y) == 2 and not (y[0] and y[2]))

    def decode(**how):
        return decode_multilabel(scores, rules, labels=np.array(list("abcd")), **how)

    judge(decode, worth, itertools.product((0, 1), repeat=4), inference)


@inferences
@pytest.mark.parametrize("seed", range(12))
def test_entities_with_relations(seed, inference):
    rng, n, types, kinds = np.random.default_rng(seed), seed % 4, ["per", "loc"], [None, "in", "to"]
    pairs = list(itertools.permutations(range(n), 2))[:4]
    mentions, links = draw(rng, n, 2), draw(rng, len(pairs), 3)
    rules = [arguments("in", "per", "loc"), at_most(1, "to"), has("loc").soft(2)]

    def worth(y):
        typed, related = y
        total = sum(row[types.index(name)] for row, name in zip(mentions, typed, strict=True))
        for row, kind, (a, b) in zip(links, related, pairs, strict=True):
            total += row[kinds.index(kind)] + unless(kind != "in" or [typed[a], typed[b]] == types)
        return total - 2 * ("loc" not in typed) + unless(related.count("to") <= 1)

    def decode(**how):
        names = {"entity_labels": types, "relation_labels": kinds}
        return decode_relations(
            mentions.tolist(), links.tolist(), rules, pairs=pairs, **names, **how
        )

    choices = itertools.product(types, repeat=n), itertools.product(kinds, repeat=len(pairs))
    judge(decode, worth, itertools.product(*choices), inference)


def test_a_fractional_relaxation_gives_its_bound_and_whole_labels():
    triangle = {"edges": [(0, 1), (1, 2), (2, 0)], "edge_scores": 1 - np.eye(2)}
    answer = decode_graph(np.zeros((3, 2)), inference="lp", **triangle)
    assert (answer.score, answer.bound, set(answer.labels)) == (2, pytest.approx(3), {0, 1})


def test_an_answer_that_is_not_proven_says_so():
    rng, edges = np.random.default_rng(0), list(itertools.combinations(range(40), 2))
    scores, tables = rng.normal(size=(40, 3)), rng.normal(size=(len(edges), 3, 3))
    fast, relaxed, hurried = (
        decode_graph(scores, edges=edges, edge_scores=tables, **how)
        for how in ({"inference": "fast"}, {"inference": "lp"}, {"time_limit": 0.01})
    )
    assert (fast.quality, relaxed.quality, hurried.quality) == ("heuristic", "relaxed", "heuristic")
    assert relaxed.bound > relaxed.score


S = np.zeros((2, 3))
NAMES = {"entity_labels": list("abc"), "relation_labels": list("xyz")}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: decode_chain([[0, np.nan]]), r"scores\[0, 1\] is nan"),
        (lambda: decode_chain([[0, 1e9]]), "at most 1,000,000"),
        (lambda: decode_chain([[0, -1e9]], has(1)), r"no output can meet the rule has\(1\)"),
        (lambda: decode_multilabel([0, np.inf]), r"scores\[1\] is inf"),
        (lambda: decode_chain([[0, 1], [2]]), "not an array of numbers"),
        (lambda: decode_chain([[0, None]]), "not an array of numbers"),
        (lambda: decode_chain(S + 1j), "not an array of numbers"),
        (lambda: decode_chain([1.0, 2.0]), "one example's matrix"),
        (lambda: decode_chain(S, labels=["a", "b"]), "2 labels, but scores for 3"),
        (lambda: decode_chain(S, labels=["a", "b", "a"]), "must be different"),
        (lambda: decode_chain(S, labels={0: "a", 1: "b", 2: "c"}), "must be a list"),
        (lambda: decode_chain(S, transitions=S), r"transitions must have shape \(3, 3\) or"),
        (lambda: decode_chain(S, tag_scheme="BIO"), "tag_scheme must be"),
        (lambda: decode_chain(S, tag_scheme="IOB2"), "needs labels"),
        (lambda: decode_chain(S, inference="best"), "inference must be"),
        (lambda: decode_chain(S, time_limit=-1), "time_limit must be"),
        (lambda: decode_chain(S, has("a")), "no label 'a'"),
        (lambda: decode_chain(S, has(0).soft()), "give soft"),
        (lambda: decode_chain(S, has(0).only_in(1)), "for a call that takes a batch"),
        (lambda: decode_chain([[0, -np.inf]], has(1)), r"no output can meet the rule has\(1\)"),
        (lambda: decode_chain([[-np.inf]], has(0)), "no output .*-inf"),
        (lambda: decode_graph(S, edges=[(0, 1), (1, 2)]), r"edges\[1\] is \[1, 2\]"),
        (lambda: decode_graph(S, edges=[(1, 1)]), "two different"),
        (lambda: decode_graph(S, edges=[(0, 0.5)]), "integers in two columns"),
        (lambda: decode_multilabel(S), r"not \(2, 3\)"),
        (lambda: decode_relations(S, S, pairs=[(0, 1)], **NAMES), "1 pairs, but 2 rows"),
        (
            lambda: decode_relations(S, [], pairs=[], entity_labels="abc", relation_labels="cd"),
            "'c' names both",
        ),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


@pytest.mark.parametrize("inference", ["exact", "ilp"])
@pytest.mark.parametrize(
    "mask",
    [
        lambda scores, where: scores - 1e9 * where,
        lambda scores, where: np.ma.array(scores, mask=where),
        *(
            lambda scores, where, kind=kind: np.where(where, np.finfo(kind).min, scores).astype(
                kind
            )
            for kind in (np.float16, np.float32, np.float64)
        ),
    ],
)
def test_masks_forbid_choices(mask, inference):
    scores, pairs = mask(np.array([[1.0, 2], [4, 3]]), np.eye(2)), mask(np.ones((2, 2)), np.eye(2))
    rule, how = has(count(1) - 1).soft(1e12), {"inference": inference}
    assert decode_chain(scores, rule, **how).labels == [1, 0]
    assert decode_multilabel(scores, rule, **how).labels == [1, 0]
    for found in (
        decode_chain(np.eye(2), rule, transitions=pairs, **how),
        decode_graph(np.eye(2), rule, edges=[(0, 1)], edge_scores=pairs, **how),
    ):
        assert found.labels == [0, 1]


def test_frames_of_scores_are_matched_by_name():
    scores = pd.DataFrame({"a": [0.0, 0.0], "b": [1.0, 0.5]})
    pairs = pd.DataFrame({"a": {"a": 0, "b": 1}, "b": {"a": 0, "b": 0}})
    for labels in ["a", "b"], ["b", "a"]:
        assert decode_chain(scores, labels=labels).labels == ["b", "b"]
        assert decode_chain(scores, labels=labels, transitions=pairs).labels == ["b", "a"]
    assert decode_multilabel(pd.Series({"a": -1, "b": 1}), labels=["b", "a"]).labels == [1, 0]


def test_a_rule_may_spell_a_label_loosely():
    answer = decode_chain(np.eye(3)[[0, 0]], [has("7"), has("red")], labels=[6, 7, "Red"])
    assert set(answer.labels) == {7, "Red"}
