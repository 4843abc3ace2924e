"""A model's parameters as one vector."""

from __future__ import annotations

from collections.abc import Iterable

from inbook._tensor import Tensor
from inbook.core.errors import explained, require_tensor
from inbook.ops.joining import cat

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """Return all the parameters' elements, end to end."""
    return cat([parameter.flatten() for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Give each parameter its part of `vec`, whose memory it then shares."""
    require_tensor("vector_to_parameters", vec=vec)
    targets = list(parameters)
    sizes = [parameter.numel() for parameter in targets]
    if vec.ndim != 1 or len(vec) < sum(sizes):
        message = f"vector_to_parameters: expected a vector of the parameters' {sum(sizes)} elements"
        raise explained(RuntimeError(message), vec=vec)
    for parameter, part in zip(targets, vec.detach()[: sum(sizes)].split(sizes), strict=True):
        parameter.data = part.view(parameter.shape)
