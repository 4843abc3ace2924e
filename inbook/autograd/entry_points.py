"""`backward` and `grad`: the two ways to ask for gradients."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from inbook.autograd.engine import BackwardPass, accumulate, add_to_grad, gradients_at
from inbook.autograd.following import FollowedPass, followers
from inbook.core.errors import explained, require_tensor
from inbook.core.node import Edge
from inbook.core.state import current
from inbook.core.tensor_base import edge_of
from inbook.ops.copying import filled
from inbook.ops.creation import zeros_like

if TYPE_CHECKING:
    from inbook._tensor import Tensor

Tensors: TypeAlias = "Tensor | Iterable[Tensor]"
Gradients: TypeAlias = "Tensor | Sequence[Tensor | None] | None"


def _listed(tensors: Any) -> list[Any]:
    # An array, or a tensor of PyTorch's, stays whole so that the error can name it.
    is_several = isinstance(tensors, Iterable) and not hasattr(tensors, "__array__")
    return list(tensors) if is_several else [tensors]


def tracked_edge(function: str, name: str, tensor: Tensor) -> Edge:
    require_tensor(function, **{name: tensor})
    edge = edge_of(tensor)
    if edge is None:
        message = (
            f"{function}: the {name} does not require grad. Nothing that it came from has "
            "requires_grad=True, or the way there was cut by no_grad(), detach() or an integer result"
        )
        raise explained(RuntimeError(message), **{name: tensor})
    return edge


def _roots(function: str, tensors: list[Tensor], gradients: Gradients) -> list[tuple[Edge, Tensor]]:
    given = [None] * len(tensors) if gradients is None else _listed(gradients)
    if len(given) != len(tensors):
        raise RuntimeError(f"{function}: got {len(tensors)} outputs, but {len(given)} gradients")
    roots = []
    for tensor, gradient in zip(tensors, given, strict=True):
        edge, layout = tracked_edge(function, "output", tensor), tensor._array.layout
        if gradient is None:
            if layout.numel != 1:
                message = (
                    "grad can be implicitly created only for scalar outputs; reduce it with .sum() or .mean()"
                )
                raise explained(RuntimeError(f"{function}: {message}"), output=tensor)
            gradient = filled(layout, 1)
        require_tensor(function, gradient=gradient)
        if gradient._array.layout.shape != layout.shape:
            error = RuntimeError(f"{function}: the gradient must have the output's shape")
            raise explained(error, output=tensor, gradient=gradient)
        roots.append((edge, gradient))
    return roots


def _targets(function: str, inputs: list[Tensor]) -> list[Edge]:
    if not inputs:
        raise RuntimeError(f"{function}: inputs can't be empty")
    return [tracked_edge(function, "input", tensor) for tensor in inputs]


def backward(
    tensors: Tensors,
    grad_tensors: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    inputs: Tensors | None = None,
) -> None:
    """Add the gradient of the outputs to the `.grad` of each leaf, or of `inputs` alone.

    What the forward pass saved is freed on the way, unless `retain_graph` is true. With `create_graph`
    the gradients have a history too, and can be differentiated again.
    """
    outputs = _listed(tensors)
    roots, receive, chosen = _roots("backward", outputs, grad_tensors), accumulate, None
    if inputs is not None:
        listed = _listed(inputs)
        chosen = dict(zip(_targets("backward", listed), listed, strict=True))

        def receive(edge: Edge, gradient: Tensor, is_ours: bool) -> None:
            if edge in chosen:
                add_to_grad(chosen[edge], gradient, False)

    retain_graph = create_graph if retain_graph is None else retain_graph
    kind = FollowedPass if followers else BackwardPass
    whole = kind(receive, targets=chosen, retain_graph=retain_graph, create_graph=bool(create_graph))
    if (listener := current.state.listener) is None:
        whole.run(roots)
    else:
        listener.on_backward(outputs, whole, roots)
    if (tracer := current.state.tracer) is not None:
        tracer.on_backward(outputs, True)


def grad(
    outputs: Tensors,
    inputs: Tensors,
    grad_outputs: Gradients = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    only_inputs: bool = True,
    allow_unused: bool | None = None,
    *,
    materialize_grads: bool = False,
) -> tuple[Any, ...]:
    """Return the gradient of the outputs with respect to each input, and leave `.grad` alone."""
    if not only_inputs:
        raise ValueError("grad: only_inputs=False is not supported; call backward() to fill .grad")
    results = _listed(outputs)
    roots, listed = _roots("grad", results, grad_outputs), _listed(inputs)
    if (listener := current.state.listener) is not None:
        listener.on_grad(results)
    retain_graph = create_graph if retain_graph is None else retain_graph
    found = gradients_at(roots, _targets("grad", listed), retain_graph, bool(create_graph))
    if (tracer := current.state.tracer) is not None:
        tracer.on_backward(results, False)
    for place, (tensor, gradient) in enumerate(zip(listed, found, strict=True)):
        if gradient is None and materialize_grads:
            found[place] = zeros_like(tensor, requires_grad=create_graph)
        elif gradient is None and not allow_unused:
            message = (
                f"grad: input {place} was not used to compute the outputs; pass allow_unused=True to get None"
            )
            raise explained(RuntimeError(message), input=tensor)
        elif gradient is not None:
            # A tape knows a tensor by its source, which a gradient shares with the forward op's result.
            gradient._origin = gradient._origin[0], (gradient._origin[1][0], gradient._origin[1][1])
    return tuple(found)
