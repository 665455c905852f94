import copy
import functools
import itertools
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torchcrf
from torch.autograd import gradcheck
from torch.func import functional_call
from torch.testing import assert_close

from margrave.constraints import at_most, decode_chain, fix, forbid, run_length
from margrave.torch import CRF, tensors

pytestmark = pytest.mark.filterwarnings("ignore:where received a uint8")  # in pytorch-crf
TAGS = ["O", "B-X", "I-X"]
HOLED = torch.tensor(
    [[1, 0, 1, 1, 0, 1], [0, 0, 0, 0, 0, 0], [0, 1, 1, 0, 0, 0], [1, 1, 1, 1, 1, 0]]
)
TRUTH = torch.tensor(
    [[1, 9, 2, 0, -100, 0], [7] * 6, [0, -100, 2, 5, 5, 5], [0, -100, 0, -100, 1, 0]]
)

# The layer's settings, and what they add to the score of an output that is spelled in digits.
WAYS = {
    "free": ({}, lambda text: 0),
    "scheme": ({"tag_scheme": "IOB2"}, lambda text: -np.inf if "02" in f"0{text}" else 0),
    "counts": (
        {"constraints": [at_most(2, "B-X"), forbid("O", "O").soft(0.5)]},
        lambda text: -np.inf if text.count("1") > 2 else -0.5 * _overlapping("00", text),
    ),
    "runs": (
        {"constraints": [run_length("I-X", at_most=1), forbid("B-X", "O", "B-X")]},
        lambda text: -np.inf if "22" in text or "101" in text else 0,
    ),
}


def _overlapping(pair, text):
    return sum(a + b == pair for a, b in itertools.pairwise(text))


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def layer_of(*arguments, **settings):
    layer = CRF(*arguments, **settings)
    for parameter in layer.parameters():
        torch.nn.init.normal_(parameter)
    return layer


def ragged(n_sequences, n_tokens, n_tags, dtype=torch.float32):
    emissions = torch.randn(n_sequences, n_tokens, n_tags, dtype=dtype, requires_grad=True)
    mask = torch.arange(n_tokens) < torch.randint(1, n_tokens + 1, (n_sequences, 1))
    return emissions, torch.randint(n_tags, mask.shape), mask


def gradients(value, layer, emissions):
    factors = torch.linspace(0.5, 2, value.numel(), dtype=value.dtype).view(value.shape)
    return torch.autograd.grad(value, [emissions, *layer.parameters()], factors)


@pytest.mark.parametrize("reduction", tensors.REDUCTIONS)
@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize("n_tags", [1, 5, 37])
def test_it_stands_in_for_pytorch_crf(n_tags, batch_first, reduction):
    ours, theirs = layer_of(n_tags, batch_first), torchcrf.CRF(n_tags, batch_first)
    theirs.load_state_dict(ours.state_dict())
    emissions, *others = ragged(6, 9, n_tags)
    given = [x if batch_first else x.transpose(0, 1) for x in (emissions, *others)]
    for size in 2, 3:
        mine, peer = (own(*given[:size], reduction=reduction) for own in (ours, theirs))
        assert_close(mine, peer, atol=1e-4, rtol=1e-5)
        found = gradients(mine, ours, emissions), gradients(peer, theirs, emissions)
        assert_close(*found, atol=1e-4, rtol=1e-4)
        assert ours.decode(*given[:size:2]) == theirs.decode(*given[:size:2])


def test_it_starts_and_prints_as_pytorch_crf_does():
    ours = CRF(4)
    torch.manual_seed(0)
    theirs = torchcrf.CRF(4)
    assert_close(list(ours.state_dict().values()), list(theirs.state_dict().values()))
    assert (list(ours.state_dict()), repr(ours)) == (list(theirs.state_dict()), repr(theirs))


def every_output(layer, emissions, bonus):
    """Return each output's tags, and its score as autograd sees it."""
    size = len(emissions)
    paths = torch.tensor(list(itertools.product(range(3), repeat=size)), dtype=torch.long)
    scores = emissions[torch.arange(size), paths].sum(1)
    scores = scores + layer.transitions[paths[:, :-1], paths[:, 1:]].sum(1)
    scores = scores + layer.start_transitions[paths[:, :1]].sum(1)
    scores = scores + layer.end_transitions[paths[:, -1:]].sum(1)
    return paths, scores + torch.tensor([bonus("".join(map(str, y))) for y in paths.tolist()])


@pytest.mark.parametrize("way", WAYS)
def test_holes_unknown_tags_and_rules_against_enumeration(way):
    settings, bonus = WAYS[way]
    layer = layer_of(3, True, labels=TAGS, **settings).double()
    emissions = torch.randn(4, 6, 3, dtype=torch.float64, requires_grad=True)
    marginals, best, lists = (
        f(emissions, HOLED) for f in (layer.marginals, layer.decode, layer.nbest)
    )
    likelihoods = []
    for k, used in enumerate(HOLED.bool()):
        paths, scores = every_output(layer, emissions[k, used], bonus)
        agrees = ((paths == TRUTH[k, used]) | (TRUTH[k, used] == -100)).all(1)
        likelihoods.append(scores[agrees].logsumexp(0) - scores.logsumexp(0))
        assert best[k] == paths[scores.argmax()].tolist()
        top = [score for score in scores.sort(descending=True)[0][:5].tolist() if score > -np.inf]
        assert [own.score for own in lists[k]] == pytest.approx(top)
        expected = torch.einsum("y,ytl->tl", scores.softmax(0), torch.eye(3).double()[paths])
        assert_close(marginals[k, used], expected.detach())
        assert not marginals[k, ~used].any()
    found, expected = layer(emissions, TRUTH, HOLED, "none"), torch.stack(likelihoods)
    assert_close(found, expected)
    assert_close(torch.no_grad()(layer)(emissions, TRUTH, HOLED, "none"), expected)
    assert_close(gradients(found, layer, emissions), gradients(expected, layer, emissions))


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(
    "loss", ["hamming", torch.tensor([[0, 1, 1], [3, 0, 0.5], [3, 2, 0]])], ids=str
)
def test_the_hinge_against_enumeration(way, loss):
    settings, bonus = WAYS[way]
    layer = layer_of(3, True, labels=TAGS, **settings).double()
    emissions = torch.randn(4, 6, 3, dtype=torch.float64, requires_grad=True)
    costs, hinges = 1 - torch.eye(3) if isinstance(loss, str) else loss, []
    for k, used in enumerate(HOLED.bool()):
        paths, scores = every_output(layer, emissions[k, used], bonus)
        is_known = (tags := TRUTH[k, used]) != -100
        paid = (costs[tags.clip(0), paths] * is_known).sum(1)
        hinges.append((scores + paid).max() - scores[paid == 0].max())
    found, expected = layer.hinge(emissions, TRUTH, HOLED, "none", loss=loss), torch.stack(hinges)
    assert_close(found, expected)
    assert found.sum() > 0
    assert_close(gradients(found, layer, emissions), gradients(expected, layer, emissions))


class _Losses(torch.nn.Module):
    def __init__(self, layer):
        super().__init__()
        self.layer = layer

    def forward(self, emissions):
        given = emissions, TRUTH, HOLED, "none"
        return self.layer(*given), self.layer.hinge(*given)


@pytest.mark.parametrize("way", WAYS)
def test_gradcheck(way):
    both = _Losses(layer_of(3, True, labels=TAGS, **WAYS[way][0]).double())
    names, parameters = zip(*both.named_parameters(), strict=True)

    def losses(emissions, *values):
        return functional_call(both, dict(zip(names, values, strict=True)), emissions)

    assert gradcheck(losses, (ragged(4, 6, 3, torch.float64)[0], *parameters))


def test_tags_that_break_the_scheme_have_a_finite_loss():
    layer = layer_of(3, True, labels=TAGS, tag_scheme="IOB2")
    given = torch.tensor([[[0.0, 0, 50], [50, 0, 0]]]), torch.tensor([[2, 0]])
    assert (layer(*given).item(), layer.hinge(*given).item()) == pytest.approx((0, 0), abs=1e-6)
    assert layer.decode(given[0]) != [[2, 0]]


@pytest.mark.parametrize("shape", [(0, 4), (3, 0), (0, 0)])
def test_an_empty_batch(shape):
    layer, emissions = CRF(2, True), torch.zeros(*shape, 2, requires_grad=True)
    for way, reduction in itertools.product([layer, layer.hinge], tensors.REDUCTIONS):
        loss = way(emissions, torch.zeros(shape, dtype=torch.long), reduction=reduction).sum()
        loss.backward()
        assert loss == 0
    assert layer.decode(emissions) == [[]] * shape[0]
    assert layer.marginals(emissions).shape == emissions.shape


def test_any_view_is_read_where_it_lies():
    layer, whole = layer_of(3, True), torch.randn(5, 8, 6, requires_grad=True)
    tags = torch.randint(3, (5, 6))
    for view in whole[:, 1:-1, ::2], whole[:1, :6, :3].expand(5, 6, 3), whole.mT[..., :3]:
        assert layer._batch(view, None)[0].scores.single.ctypes.data == view.data_ptr()
        found = [gradients(layer(x, tags), layer, whole) for x in (view, view.contiguous())]
        assert_close(*found)
        assert layer.decode(view) == layer.decode(view.contiguous())


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_gives_a_float32_loss(dtype):
    layer = layer_of(4, True).to(dtype)
    emissions, tags, mask = ragged(3, 7, 4, dtype)
    wide = copy.deepcopy(layer).float()
    found, expected = layer(emissions, tags, mask), wide(emissions.float(), tags, mask)
    assert_close(found, expected)
    assert_close(gradients(found, layer, emissions)[0], gradients(expected, wide, emissions)[0])


class _Tagger(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear, self.crf = (
            torch.nn.Linear(5, 3),
            layer_of(3, True, labels=TAGS, tag_scheme="IOB2"),
        )

    def forward(self, x, tags, mask):
        emissions = self.linear(x)
        loss = self.crf.hinge(emissions, tags, mask) - self.crf(emissions, tags, mask)
        return 2 * loss, self.crf.decode(emissions, mask)


def test_under_no_grad_autocast_and_compile():
    model, given = _Tagger(), (torch.randn(4, 6, 5), TRUTH, HOLED)
    slopes = functools.partial(torch.autograd.grad, inputs=list(model.parameters()))
    loss, paths = model(*given)
    expected = slopes(loss)
    for context in torch.no_grad, torch.inference_mode:
        with context():
            assert model(*given) == (loss, paths)
    with torch.autocast("cpu"):
        rough = model(*given)[0]
    assert_close(rough, loss, rtol=0.02, atol=0)
    assert all(own.dtype == torch.float32 and own.any() for own in slopes(rough))
    found, own_paths = torch.compile(model, backend="aot_eager")(*given)
    assert_close((found, slopes(found)), (loss, expected))
    assert own_paths == paths


def test_threads_change_nothing(monkeypatch):
    layer, (emissions, tags, mask) = layer_of(5, True), ragged(7, 9, 5)

    def results():
        losses = layer(emissions, tags, mask, "none") + layer.hinge(emissions, tags, mask, "none")
        best = list(itertools.chain(*layer.decode(emissions, mask)))
        return gradients(losses, layer, emissions), best, layer.marginals(emissions, mask)

    expected = results()
    monkeypatch.setattr(tensors, "count_threads", lambda n_steps: 3)
    assert_close(results(), expected, rtol=0, atol=0)


def test_rules_for_one_call_and_one_sequence():
    emissions = torch.eye(3)[[0, 0]].expand(2, 2, 3) * 9
    found = CRF(3, True, labels=TAGS).decode(emissions, constraints=fix(-1, "B-X").only_in(1))
    assert found == [[0, 0], [0, 1]]


def test_the_least_float_is_a_mask_under_rules():
    layer = CRF(10, True, constraints=[at_most(3, k) for k in range(9)])
    emissions, place = torch.randn(1, 30, 10), (0, slice(None, None, 3), 2)
    lowest, expected = torch.finfo().min, layer.decode(_with(emissions, place, -np.inf))
    assert layer.decode(_with(emissions, place, lowest)) == expected


def test_no_rule_applies_to_an_empty_sequence():
    layer, given = CRF(3, True, constraints="has(1)"), (torch.zeros(4, 6, 3), HOLED)
    assert layer.hinge(given[0], TRUTH, HOLED, "none")[1] == 0
    assert (layer.decode(*given)[1], layer.nbest(*given)[1]) == ([], [([], 0)])
    assert not layer.marginals(*given)[1].any()
    with pytest.raises(ValueError, match=r"example 2: no output can meet the rule at_least\(3"):
        layer.marginals(*given, constraints="at_least(3, 1)")


def test_second_derivatives_are_refused():
    emissions, tags, _ = ragged(2, 3, 4)
    with pytest.raises(RuntimeError, match="no second derivatives"):
        torch.autograd.grad(CRF(4, True)(emissions, tags), emissions, create_graph=True)


@pytest.mark.filterwarnings("ignore")
def test_tracing_is_refused():
    with pytest.raises(RuntimeError, match="cannot be traced"):
        torch.jit.trace(CRF(3).requires_grad_(False), (SCORES, ZEROS))


def test_decode_chain_takes_a_networks_tensors():
    layer, (emissions, _, mask) = layer_of(3, True), ragged(4, 6, 3, torch.bfloat16)
    layer.start_transitions.data[:] = layer.end_transitions.data[:] = 0
    answers = decode_chain(emissions, lengths=mask.sum(1), transitions=layer.transitions)
    assert [own.labels for own in answers] == layer.decode(emissions, mask)


def test_pickles():
    layer = layer_of(3, True, labels=TAGS, tag_scheme="IOB2", **WAYS["runs"][0])
    emissions = torch.arange(72.0).sin().view(4, 6, 3)
    again = pickle.loads(pickle.dumps(layer))
    assert_close(again(emissions, TRUTH, HOLED), layer(emissions, TRUTH, HOLED))
    stored = pickle.loads((Path(__file__).parents[1] / "fixtures" / "layer.pickle").read_bytes())
    stored.load_state_dict(layer.state_dict())
    assert_close(stored(emissions, TRUTH, HOLED), layer(emissions, TRUTH, HOLED))


def _with(tensor, place, value):
    changed = tensor.clone()
    changed[place] = value
    return changed


SCORES, ZEROS = torch.zeros(4, 2, 3), torch.zeros(4, 2, dtype=torch.long)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (
            (SCORES[0], ZEROS),
            r"emissions must have shape \(n_tokens, batch_size, 3\), not \(2, 3\)",
        ),
        ((SCORES[..., :2], ZEROS), r"not \(4, 2, 2\)"),
        ((SCORES.long(), ZEROS), "tensor of floats, not one of torch.int64"),
        ((SCORES.numpy(), ZEROS), "not a ndarray"),
        ((SCORES, ZEROS.T), r"tags must have shape \(4, 2\), to match the scores, not \(2, 4\)"),
        ((SCORES, ZEROS.float()), "tags must be a tensor of integers"),
        ((SCORES, _with(ZEROS, (3, 1), 3)), r"tags\[3, 1\] is 3: it must be from 0 to 2"),
        ((SCORES, _with(ZEROS, (2, 0), -1)), r"tags\[2, 0\] is -1"),
        ((SCORES, ZEROS, ZEROS + 2), "mask must hold only 0 and 1"),
        ((SCORES, ZEROS, ZEROS[:1]), "mask must have shape"),
        ((SCORES, ZEROS, None, "average"), "reduction must be"),
        ((_with(SCORES, (3, 1, 2), np.nan), ZEROS), r"emissions\[3, 1, 2\] is NaN or inf"),
        ((_with(SCORES, (0, 1, 0), np.inf), ZEROS), r"emissions\[0, 1, 0\] is NaN or inf"),
        ((_with(SCORES, (2, 1), -np.inf), ZEROS), "example 1: no output is possible"),
    ],
)
def test_bad_input_is_named(given, message):
    for way in (layer := CRF(3)), layer.hinge:
        with pytest.raises((TypeError, ValueError), match=message):
            way(*given)


def test_other_bad_input():
    layer, holed = CRF(3), _with(SCORES, (3, 1), np.nan)
    assert layer.decode(holed, ~holed[..., 0].isnan()) == layer.decode(
        SCORES, ~holed[..., 0].isnan()
    )
    for way in layer.decode, layer.marginals, layer.nbest:
        with pytest.raises(ValueError, match=r"emissions\[3, 1, 0\] is NaN"):
            way(holed)
        with pytest.raises(ValueError, match="example 1: no output is possible"):
            way(holed.nan_to_num(-np.inf))
    layer.transitions.data[1, 1] = np.nan
    with pytest.raises(ValueError, match="the transitions must be those of 3 tags, with no NaN"):
        layer.decode(SCORES)
    for settings, message in [
        ({"labels": TAGS[:2]}, "there are 2 labels"),
        ({"tag_scheme": "IOB2"}, "tag_scheme needs labels"),
        ({"tag_scheme": "IOB2", "labels": ["LABEL_0", "LABEL_1", "LABEL_2"]}, "that are tags"),
        ({"tag_scheme": "BIOES", "labels": ["O", "B-X", "L-X"]}, "has no tag such as 'L-X'"),
        ({"constraints": at_most(1, "X")}, "there is no label 'X'"),
        ({"constraints": at_most(1, 0).soft()}, "give soft"),
    ]:
        with pytest.raises(ValueError, match=message):
            CRF(3, **settings)


def test_margrave_alone_does_not_import_pytorch():
    code = "from margrave import *; import sys; assert 'torch' not in sys.modules"
    code += "; sys.modules['torch'] = None; import margrave.torch"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert error.splitlines()[-1].endswith("need the extra margrave[torch]: pip install torch")


def test_the_example_learns_with_each_loss(data_dir, monkeypatch):
    monkeypatch.setenv("MARGRAVE_DATA", str(data_dir))
    example = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "neural_tagger.py"))
    scores = example["main"](n_sentences=400, n_epochs=2)
    assert scores.keys() == {"likelihood", "hinge"}
    assert min(scores.values()) > 0.7
