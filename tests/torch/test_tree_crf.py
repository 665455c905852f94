import itertools

import networkx as nx
import numpy as np
import pytest
import torch
from torch.autograd import gradcheck
from torch.testing import assert_close

from margrave.torch import TreeCRF

MASK = torch.tensor([[1, 0, 1, 1, 1], [0, 0, 0, 0, 0], [0, 1, 0, 0, 0], [1, 1, 1, 1, 0]]).bool()
HEADS = torch.tensor([[3, 9, 0, 5, 3], [7] * 5, [1, 0, 1, 1, 1], [2, -100, -100, 3, 0]])
KINDS = [dict(zip(("projective", "single_root"), own, strict=True)) for own in np.ndindex(2, 2)]
KINDS = [{name: bool(flag) for name, flag in own.items()} for own in KINDS]


def every_tree(words, projective, single_root):
    for heads in itertools.product([0, *words], repeat=len(words)):
        arcs = list(zip(heads, words, strict=True))
        (graph := nx.DiGraph(arcs)).add_node(0)
        spans = list(map(sorted, arcs))
        crosses = any(a < c < b < d for (a, b), (c, d) in itertools.permutations(spans, 2))
        is_refused = (projective and crosses) or (single_root and heads.count(0) > 1)
        if nx.is_arborescence(graph) and not is_refused:
            yield heads


def arc_scores():
    torch.manual_seed(0)
    return torch.randn(4, 6, 6, dtype=torch.float64, requires_grad=True)


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_against_enumeration(kind):
    layer, scores, likelihoods, hinges, log_sums = TreeCRF(**kind), arc_scores(), [], [], []
    unread = scores.detach().clone()
    unread[:, :, 0] = unread[:, range(6), range(6)] = unread[0, 2] = unread[0, :, 2] = np.nan
    best = layer.decode(unread, MASK)
    for k, used in enumerate(MASK):
        words, truth = (used.nonzero()[:, 0] + 1).tolist(), HEADS[k, used]
        trees = torch.tensor(list(every_tree(words, **kind)), dtype=torch.long)
        totals, wrong = scores[k, trees, words].sum(1), ((trees != truth) & (truth != -100)).sum(1)
        assert best[k] == trees[totals.argmax()].tolist()
        log_sums.append(totals.logsumexp(0))
        likelihoods.append(totals[wrong == 0].logsumexp(0) - log_sums[-1])
        hinges.append((totals + wrong).max() - totals[wrong == 0].max())
    for way, each in (layer, likelihoods), (layer.hinge, hinges):
        found, expected = way(scores, HEADS, MASK, "none"), torch.stack(each)
        assert_close(found, expected)
        factors = torch.arange(1.0, 5).double()
        slopes = (
            torch.autograd.grad(x, scores, factors, retain_graph=True) for x in (found, expected)
        )
        assert_close(*slopes)
    assert_close(layer.marginals(unread, MASK), torch.autograd.grad(sum(log_sums), scores)[0])


@pytest.mark.parametrize("kind", KINDS, ids=str)
def test_gradcheck(kind):
    layer = TreeCRF(**kind)
    assert gradcheck(lambda x: (layer(x, HEADS, MASK), layer.hinge(x, HEADS, MASK)), arc_scores())


def test_the_least_float_is_a_mask():
    scores = torch.tensor([[[0, 25, -41.5], [0, 0, torch.finfo().min], [0, -54.2, 0]]])
    assert TreeCRF()(scores, torch.tensor([[2, 0]])).item() == pytest.approx(0, abs=1e-6)


def test_a_crossing_truth_has_a_finite_loss_among_projective_trees():
    heads, scores = torch.tensor([[3, 0, 2]]), torch.zeros(1, 4, 4, dtype=torch.float16)
    layer = TreeCRF(projective=True)
    assert layer.hinge(scores, heads) == 3
    assert layer(scores, heads).item() == pytest.approx(-np.log(1 + 7))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda scores, heads: (scores[:, 1:], heads), "scores must have shape"),
        (
            lambda scores, heads: (scores, heads.where(heads != 5, 6)),
            r"heads\[0, 3\] is 6: it must",
        ),
        (lambda scores, heads: (scores, heads.where(heads != 5, 2)), "that the mask leaves out"),
        (lambda scores, heads: (scores, heads.where(heads != 5, 4)), r"heads\[0\] form a cycle"),
        (
            lambda scores, heads: (scores.index_fill(1, torch.tensor(4), np.nan), heads),
            r"\[0, 4, 1\] is NaN",
        ),
        (
            lambda scores, heads: (scores.index_fill(1, torch.tensor(0), -np.inf), heads),
            "no output",
        ),
    ],
)
def test_bad_input_is_named(change, message):
    for way in (layer := TreeCRF()), layer.hinge:
        with pytest.raises(ValueError, match=message):
            way(*change(arc_scores(), HEADS), MASK)
