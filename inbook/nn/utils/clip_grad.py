"""Keeping gradients within bounds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import no_grad
from inbook.core.apply import apply
from inbook.core.errors import not_a_tensor, require_tensor, warn
from inbook.ops.arguments import real_number
from inbook.ops.creation import zeros
from inbook.ops.joining import stack
from inbook.ops.norms import norm
from inbook.ops.updates import CLIP_NORM

__all__ = ["clip_grad_norm_", "clip_grad_value_", "get_total_norm"]


def _listed(function: str, tensors: Tensor | Iterable[Tensor]) -> list[Tensor]:
    if isinstance(tensors, Tensor):
        return [tensors]
    if not isinstance(tensors, Iterable):
        raise not_a_tensor(function, "the first argument", tensors, "tensors, as model.parameters() gives")
    listed = list(tensors)
    if not listed and isinstance(tensors, Iterator):
        warn(f"{function} got no tensors; the result of parameters() can be read only once")
    for each in listed:
        if not isinstance(each, Tensor):
            require_tensor(function, parameter=each)
    return listed


def _gradients(function: str, parameters: Tensor | Iterable[Tensor]) -> list[Tensor]:
    """Each gradient once, though tied weights are easily listed twice."""
    found = {id(each._grad): each._grad for each in _listed(function, parameters) if each._grad is not None}
    return list(found.values())


def get_total_norm(
    tensors: Tensor | Iterable[Tensor],
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Return the norm of all the tensors' elements, as if they were one vector."""
    order = float(norm_type)
    with no_grad():
        norms = [norm(each, order) for each in _listed("get_total_norm", tensors)]
        total = norm(stack([each.to(norms[0].device) for each in norms]), order) if norms else zeros(())
    if error_if_nonfinite and not total.isfinite():
        raise RuntimeError(f"the total norm is non-finite ({total.item()}), and error_if_nonfinite is set")
    return total


def clip_grad_norm_(
    parameters: Tensor | Iterable[Tensor],
    max_norm: float,
    norm_type: float = 2.0,
    error_if_nonfinite: bool = False,
    foreach: bool | None = None,
) -> Tensor:
    """Scale all the gradients by one factor, so that their joint norm is at most `max_norm`.

    Returns the norm from before. `foreach` chooses among PyTorch's implementations, so any value is met.
    """
    gradients, limit = _gradients("clip_grad_norm_", parameters), real_number("max_norm", max_norm)
    is_on_one_device = len({each._array.layout.on_gpu for each in gradients}) == 1
    if is_on_one_device and norm_type == 2 and not error_if_nonfinite:
        return apply(CLIP_NORM, (limit, *gradients))
    total = get_total_norm(gradients, norm_type, error_if_nonfinite)
    factor = (limit / (total + 1e-6)).clamp(max=1)
    with no_grad():
        for gradient in gradients:
            gradient.mul_(factor if gradient.is_cuda else factor.cpu())
    return total


def clip_grad_value_(
    parameters: Tensor | Iterable[Tensor], clip_value: float, foreach: bool | None = None
) -> None:
    """Clamp each element of the gradients to [-clip_value, clip_value]."""
    limit = real_number("clip_value", clip_value)
    with no_grad():
        for gradient in _gradients("clip_grad_value_", parameters):
            gradient.clamp_(-limit, limit)
