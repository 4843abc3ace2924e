"""What a training loop does besides ops. A thread's `State.listener` is told of each as it happens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from inbook.core.state import current

if TYPE_CHECKING:
    from inbook._tensor import Tensor
    from inbook.core.source import Source
    from inbook.core.tensor_base import TensorBase


class Listener(Protocol):
    """The first three are given the work itself, and must do it."""

    tape: Any  # a `graph.tape.Tape`

    def on_call(self, module: Any, args: tuple[Any, ...], kwargs: dict[str, Any], hooked: Any) -> Any:
        """A module is called from outside any other. `hooked()`, if given, stands for its `forward`."""

    def on_backward(self, outputs: Sequence[Tensor], backward: Any, roots: Any) -> None:
        """`backward.run(roots)` fills `.grad`."""

    def on_step(self, optimizer: Any, step: Callable[..., Any], args: Any, kwargs: Any) -> Any: ...

    def on_loss(self, function: str, input: Tensor, target: Tensor) -> None: ...

    def on_alias(self, alias: TensorBase, original: TensorBase) -> None:
        """`detach`, `.data` and a Function's result, which are not ops."""

    def on_read(self, tensor: TensorBase) -> None:
        """A tensor's values go to Python or NumPy."""

    def on_gradient_read(self) -> None: ...

    def on_gradient_set(self, is_cleared: bool, optimizer: Any = None) -> None: ...

    def on_grad(self, outputs: Sequence[Tensor]) -> None:
        """`autograd.grad` is about to run."""

    def on_batch(self, loader: Any, number: int) -> None: ...

    @property
    def passes(self) -> int:
        """How many calls of `backward()` it has counted."""

    def orders_for_replay(self) -> tuple[float, bool] | None:
        """None if the next pass must run eagerly. Or else the highest loss that needs no look, and whether
        to check the gradients: a compiled step that fails those is undone, and runs eagerly after all."""

    def on_replayed(self, backward: Source, made: Source, loss: float, optimizers: Sequence[Any]) -> None:
        """A compiled step has run unheard, with one `backward()` of a loss `made` at some line."""


def announce_loss(function: str, input: Tensor, target: Tensor) -> None:
    """Most losses are composed of plain ops, which don't tell a prediction from its target."""
    if (listener := current.state.listener) is not None:
        listener.on_loss(function, input, target)


def announce_read(tensor: TensorBase) -> None:
    state = current.state
    if state.listener is not None:
        state.listener.on_read(tensor)
    if state.tracer is not None:
        state.tracer.on_escape("reads a tensor's values into Python")
