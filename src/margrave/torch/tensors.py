"""Carry a batch of tensors to the kernels, and their results back to autograd."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numpy as np
import torch
from torch import Tensor

from margrave._core import checks
from margrave._core.contract import Loss
from margrave._core.missing import IGNORE_INDEX
from margrave._core.oracles.partial import UNKNOWN
from margrave._core.prediction import warn_of_unproven
from margrave._jit.arrays import Int32s
from margrave.features.given import UnusableScoreError
from margrave.structures.outside.batch import GivenBatch

Method = TypeVar("Method", bound=Callable[..., Any])

REDUCTIONS = ("none", "sum", "mean", "token_mean")
_CPU = torch.device("cpu")
_STEPS_A_THREAD = 2**21  # label pairs or arcs: about a millisecond, so worth starting a thread


def eager(method: Method) -> Method:
    """Keep ``torch.compile`` out of a layer's method, and name any score that is unusable."""

    def checked(self: Any, *arguments: Any, **named: Any) -> Any:
        if torch.jit.is_tracing():
            raise RuntimeError("this layer cannot be traced: its result would become a constant")
        try:
            return method(self, *arguments, **named)
        except UnusableScoreError as error:
            place = self._place_of(*error.args)
            raise ValueError(f"{place} is NaN or inf: a score must be finite, or -inf") from None

    @functools.wraps(method)
    def call(*arguments: Any, **named: Any) -> Any:
        # To disable it sooner would import the compiler, which takes a second.
        own = torch.compiler.disable(checked) if torch.compiler.is_compiling() else checked
        return own(*arguments, **named)

    return cast(Method, call)


def require_scores(name: str, scores: Any, shape: str, fits: Callable[[Any], bool]) -> None:
    if not (isinstance(scores, Tensor) and scores.is_floating_point()):
        raise TypeError(f"{name} must be a tensor of floats, not {_kind_of(scores)}")
    if scores.dim() != 3 or not fits(scores.shape):
        raise ValueError(f"{name} must have shape {shape}, not {tuple(scores.shape)}")


def as_scores(scores: Tensor) -> Any:
    """Share the memory of float32 or float64 on the CPU. Others are copied."""
    is_half = scores.dtype not in (torch.float32, torch.float64)
    return (scores.detach().float() if is_half else scores).numpy(force=True)


def as_mask(mask: Any, shape: tuple[int, ...]) -> Any:
    if mask is None:
        return np.ones(shape, bool)
    given = _as_array("mask", mask, shape)
    if given.dtype != bool and ((given != 0) & (given != 1)).any():
        raise ValueError("mask must hold only 0 and 1, or False and True")
    return given.astype(bool, copy=False)


def as_labels(name: str, labels: Any, mask: Any, n_labels: int) -> Any:
    """Check the labels that a mask keeps, and mark the unknown ones. The others become 0."""
    if isinstance(labels, Tensor) and (labels.is_floating_point() or labels.dtype == torch.bool):
        raise TypeError(f"{name} must be a tensor of integers, not {_kind_of(labels)}")
    given = _as_array(name, labels, mask.shape).astype(np.int64, copy=False)
    found = np.where(mask, given, 0)
    if found.view(np.uint64).max(initial=0) >= n_labels:  # as a negative number would be
        is_unknown = found == IGNORE_INDEX
        if (wrong := ((found < 0) | (found >= n_labels)) & ~is_unknown).any():
            at = np.argwhere(wrong)[0].tolist()
            raise ValueError(
                f"{name}{at} is {given[tuple(at)]}: it must be from 0 to {n_labels - 1}, or "
                f"{IGNORE_INDEX} if it is unknown, or masked"
            )
        found[is_unknown] = UNKNOWN
    return found.astype(np.int32)


def count_threads(n_steps: int) -> int:
    return int(max(min(torch.get_num_threads(), n_steps // _STEPS_A_THREAD), 1))


def losses(
    batch: GivenBatch, truth: Int32s, loss: Loss | None, reduction: str, *inputs: Tensor
) -> Tensor:
    """Return the hinge loss or, with no ``loss``, the log-likelihood, for autograd.

    The inputs are the rows of scores, and any that are shared.
    """
    checks.one_of("reduction", reduction, REDUCTIONS)
    count = {"mean": len(inputs[0]), "token_mean": len(truth)}.get(reduction) or 1
    needs_slopes = torch.is_grad_enabled() and any(own.requires_grad for own in inputs)
    slopes = batch.scores.slopes() if needs_slopes else None
    found = batch.losses(truth, loss, (1 if loss else -1) / count, slopes)
    warn_of_unproven(found.qualities.tolist())
    # Never in half precision, which could not hold a long sequence's loss.
    dtype = np.float64 if any(own.dtype == torch.float64 for own in inputs) else np.float32
    values = np.array(found.values if reduction == "none" else found.values.sum(), dtype)
    return (
        _Linearised.apply(values, slopes.values, *inputs)
        if slopes
        else _on(inputs[0].device, values)
    )


def marginals(batch: GivenBatch, is_used: Any, like: Tensor) -> Tensor:
    """Return examples × rows × columns, of which these rows or cells have probabilities."""
    found = np.zeros(like.shape, np.float64 if like.dtype == torch.float64 else np.float32)
    found[is_used] = batch.marginals()
    return _on(like.device, found)


class _Linearised(torch.autograd.Function):  # type: ignore[misc]
    """Each example's value, or their sum, whose derivatives by the inputs are known already."""

    @staticmethod
    def forward(context: Any, values: Any, slopes: Any, *inputs: Tensor) -> Tensor:
        context.inputs = [(own.shape, own.device) for own in inputs]
        width = inputs[0].shape[1:].numel() + sum(own.numel() for own in inputs[1:])
        context.save_for_backward(torch.from_numpy(slopes.reshape(len(inputs[0]), width)))
        return _on(inputs[0].device, values)

    @staticmethod
    def backward(context: Any, by_value: Tensor) -> tuple[Tensor | None, ...]:
        """NumPy does this, as each of its calls costs a fraction of one of PyTorch's."""
        if torch.is_grad_enabled():
            raise RuntimeError(
                "this layer has no second derivatives, so create_graph must be False"
            )
        (shape, device), *shared = context.inputs
        weighted = context.saved_tensors[0].numpy() * by_value.numpy(force=True)[..., None]
        found = [_on(device, weighted[:, : shape[1:].numel()].reshape(shape))]
        rest = weighted[:, shape[1:].numel() :].sum(axis=0)
        for shape, device in shared:
            found.append(_on(device, rest[: shape.numel()].reshape(shape)))
            rest = rest[shape.numel() :]
        return None, None, *found


def _on(device: torch.device, values: Any) -> Tensor:
    return torch.from_numpy(values) if device == _CPU else torch.from_numpy(values).to(device)


def _as_array(name: str, tensor: Any, shape: tuple[int, ...]) -> Any:
    if not isinstance(tensor, Tensor):
        raise TypeError(f"{name} must be a tensor, not {_kind_of(tensor)}")
    if tensor.shape != shape:
        raise ValueError(
            f"{name} must have shape {tuple(shape)}, to match the scores, not {tuple(tensor.shape)}"
        )
    return as_scores(tensor) if tensor.is_floating_point() else tensor.numpy(force=True)


def _kind_of(value: Any) -> str:
    return f"one of {value.dtype}" if isinstance(value, Tensor) else f"a {type(value).__name__}"
