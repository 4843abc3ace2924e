"""What a training loop does besides ops. A thread's `State.listener` is told of each as it happens."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, Protocol

from inbook.core.state import current

if TYPE_CHECKING:
    from inbook._tensor import Tensor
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


def announce_loss(function: str, input: Tensor, target: Tensor) -> None:
    """Most losses are composed of plain ops, which don't tell a prediction from its target."""
    if (listener := current.state.listener) is not None:
        listener.on_loss(function, input, target)


def announce_read(tensor: TensorBase) -> None:
    if (listener := current.state.listener) is not None:
        listener.on_read(tensor)
