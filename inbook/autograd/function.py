"""Ops whose forward and backward the user writes."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from inbook.autograd.grad_mode import no_grad
from inbook.autograd.saved import check_unchanged, check_unspent
from inbook.core.apply import history_entries
from inbook.core.array import Array
from inbook.core.errors import not_a_tensor, require_tensor
from inbook.core.node import Edge, Node
from inbook.core.source import calling_source
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase, edge_of, wrap
from inbook.ops.arguments import check_expands
from inbook.ops.copying import filled

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class Context:
    """The `ctx` that a Function's forward and backward share. Any attribute may be set on it."""

    def __init__(self, needs_input_grad: tuple[bool, ...]) -> None:
        self.needs_input_grad = needs_input_grad
        self._tensors: Sequence[Tensor | None] = ()
        self._without_gradient: Sequence[Tensor] = ()
        self._materializes = True

    def save_for_backward(self, *tensors: Tensor | None) -> None:
        """Keep tensors for backward, which finds them in `saved_tensors`."""
        require_tensor(
            "save_for_backward", **{f"tensor {i}": t for i, t in enumerate(tensors) if t is not None}
        )
        self._tensors = tensors

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        """What `save_for_backward` was given."""
        return tuple(self._tensors)

    def mark_non_differentiable(self, *tensors: Tensor) -> None:
        """Say that these outputs have no gradient."""
        self._without_gradient = tensors

    def set_materialize_grads(self, value: bool) -> None:
        """Choose whether backward gets zeros (the default) or None for an output that was not used."""
        self._materializes = value


class FunctionNode(Node):
    gives_new_memory = False  # each gradient has its own, which nothing else refers to

    def __init__(
        self, function: type[Function], context: Context, inputs: Sequence[Any], outputs: Sequence[Any]
    ):
        self.function, self.context, self.printed = function, context, f"{function.__name__}Backward"
        self.inputs, self.tracked = history_entries(
            [x if isinstance(x, TensorBase) else None for x in inputs]
        )
        self.input_layouts, self.output_layouts = _layouts(inputs), _layouts(outputs)
        self.differentiable_outputs = len(outputs)
        self.start((function.__name__, calling_source()), current.state.scope)
        # A saved output is kept by its place: holding the tensor, which holds this node, would be a cycle.
        places = {id(output): place for place, output in enumerate(outputs)}
        self.saved: list[tuple[Array, int, Edge | int | None] | None] = [
            None
            if tensor is None
            else (tensor._array, tensor._array.storage.version, tensor._edge or places.get(id(tensor)))
            for tensor in context._tensors
        ]
        context._tensors = ()

    def release(self) -> None:
        if self.saved:
            self.saved, self.is_spent = [], True

    def _restored(self, array: Array, version: int, edge: Edge | int | None) -> Tensor:
        check_unchanged(self, array, version)
        if isinstance(edge, int):
            edge = (self, edge) if array.layout.dtype.is_floating_point else None
        return wrap(array, self.origin, edge)

    def input_gradients(self, gradients: list[Any]) -> Any:
        check_unspent(self)
        if self.context._materializes:
            pairs = zip(gradients, self.output_layouts, strict=True)
            gradients = [
                filled(layout.like(), 0) if given is None and layout else given for given, layout in pairs
            ]
        state = current.state
        source, state.source = state.source, None
        self.context._tensors = [saved and self._restored(*saved) for saved in self.saved]
        try:
            results = self.function.backward(self.context, *gradients)
        finally:
            self.context._tensors, state.source = (), source
        return self._checked(results if isinstance(results, tuple) else (results,))

    def _checked(self, results: tuple[Any, ...]) -> tuple[Any, ...]:
        name = f"{self.function.__name__}.backward"
        if len(results) < len(self.inputs) or any(extra is not None for extra in results[len(self.inputs) :]):
            raise RuntimeError(f"{name} returned {len(results)} gradients for {len(self.inputs)} inputs")
        for position in self.tracked:
            if (result := results[position]) is None:
                continue
            if not isinstance(result, TensorBase):
                raise not_a_tensor(name, f"gradient {position}", result)
            wanted, got = self.input_layouts[position].shape, result._array.layout.shape
            try:
                check_expands(wanted, got)
            except RuntimeError:
                raise RuntimeError(
                    f"{name} returned shape {got} for input {position}, of shape {wanted}"
                ) from None
        return results


def _layouts(values: Sequence[Any]) -> list[Any]:
    return [value._array.layout if isinstance(value, TensorBase) else None for value in values]


def once_differentiable(backward: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a Function's backward as having no derivative, so that asking for one is an error."""

    class OnceDifferentiable(Function):
        @staticmethod
        def forward(_: Any, ctx: Any, saved: int, *tensors: Any) -> Any:
            return backward(ctx, *tensors[saved:])

        @staticmethod
        def backward(ctx: Any, *grad_outputs: Any) -> Any:
            raise RuntimeError(f"can't differentiate twice: {backward.__qualname__} is once_differentiable")

    @functools.wraps(backward)
    def marked(ctx: Any, *grad_outputs: Any) -> Any:
        return OnceDifferentiable.apply(ctx, len(ctx.saved_tensors), *ctx.saved_tensors, *grad_outputs)

    return marked


class Function:
    """An op with its own derivative. Define static `forward` and `backward` methods, and call `apply`."""

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        """Compute the outputs from `ctx` and the inputs; with `setup_context`, from the inputs alone."""
        raise NotImplementedError("a Function must define forward")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        """Optional: save what backward needs here, instead of in forward."""

    @staticmethod
    def backward(ctx: Any, *grad_outputs: Any) -> Any:
        """Return a gradient, or None, for each input of forward."""
        raise NotImplementedError("a Function must define backward to be differentiated")

    @classmethod
    def apply(cls, *inputs: Any) -> Any:
        """Run forward, and record this Function in the history of its outputs."""
        context = Context(tuple(isinstance(x, TensorBase) and edge_of(x) is not None for x in inputs))
        with no_grad():
            if cls.setup_context is Function.setup_context:
                returned = cls.forward(context, *inputs)
            else:
                returned = cls.forward(*inputs)
                cls.setup_context(context, inputs, returned)
        if not (current.state.grad_enabled and any(context.needs_input_grad)):
            return returned
        outputs = list(returned) if isinstance(returned, tuple) else [returned]
        node = FunctionNode(cls, context, inputs, outputs)
        excluded, context._without_gradient = set(map(id, context._without_gradient)), ()
        given = {x._array.storage for x in inputs if isinstance(x, TensorBase)}
        for place, output in enumerate(outputs):
            if isinstance(output, TensorBase):
                has_gradient = output._array.layout.dtype.is_floating_point and id(output) not in excluded
                array = output._array
                if array.storage in given:  # or a write to it would change an input behind its history
                    array = array.converted(array.layout.like())
                outputs[place] = wrap(array, node.origin, (node, place) if has_gradient else None)
                if (listener := current.state.listener) is not None:
                    listener.on_alias(outputs[place], output)
        return tuple(outputs) if isinstance(returned, tuple) else outputs[0]
