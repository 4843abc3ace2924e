"""Recurrent layers, which run over a whole sequence, and their cells, which take one step."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar

from inbook._tensor import Tensor
from inbook.core import dtypes
from inbook.core.clash import Clash
from inbook.core.errors import explained, require_tensor, warn
from inbook.core.lineups import Dim
from inbook.core.mends import layer_clash
from inbook.core.rearrangements import batch_swapped, squeezed, transposed, unsqueezed
from inbook.nn import functional as F
from inbook.nn import init
from inbook.nn.modules._recurrence import Weights, reversing_rows, run_packed, run_steps
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device
from inbook.nn.parameter import Parameter
from inbook.nn.utils.rnn import PackedSequence
from inbook.ops.autocasting import lower_precision_for
from inbook.ops.creation import empty
from inbook.ops.joining import cat, stack

__all__ = ["GRU", "LSTM", "RNN", "GRUCell", "LSTMCell", "RNNBase", "RNNCell", "RNNCellBase"]

_GATES = {"LSTM": 4, "GRU": 3, "RNN_TANH": 1, "RNN_RELU": 1}


def _plain_mode(nonlinearity: str) -> str:
    if nonlinearity not in ("tanh", "relu"):
        raise ValueError(f"nonlinearity must be 'tanh' or 'relu', got {nonlinearity!r}")
    return f"RNN_{nonlinearity.upper()}"


class _Recurrent(Module):
    """What layers and cells share: their parameters, and the checks of an input and a state."""

    _SHOWN_UNLESS: ClassVar[dict[str, object]]
    proj_size = 0

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool) -> None:
        super().__init__()
        for name, size in (("input_size", input_size), ("hidden_size", hidden_size)):
            if size <= 0:
                raise ValueError(f"{type(self).__name__}: {name} must be at least 1, got {size}")
        self.mode = mode
        self.input_size = input_size
        self.hidden_size = hidden_size
        self.bias = bias

    def _add_weights(self, suffix: str, features: int, **options: Any) -> list[str]:
        rows = _GATES[self.mode] * self.hidden_size
        shapes: dict[str, tuple[int, ...]] = {
            "weight_ih": (rows, features),
            "weight_hh": (rows, self.proj_size or self.hidden_size),
        }
        if self.bias:
            shapes |= {"bias_ih": (rows,), "bias_hh": (rows,)}
        if self.proj_size:
            shapes["weight_hr"] = (self.proj_size, self.hidden_size)
        for name, shape in shapes.items():
            self.register_parameter(name + suffix, Parameter(empty(shape, **options)))
        return [name + suffix for name in shapes]

    def reset_parameters(self) -> None:
        """Draw the weights and biases afresh."""
        bound = 1 / math.sqrt(self.hidden_size)
        for parameter in self.parameters():
            init.uniform_(parameter, -bound, bound)

    def _check_input(self, input: Tensor, batched_rank: int) -> None:
        name = type(self).__name__
        require_tensor(name, input=input)
        if input.ndim not in (batched_rank - 1, batched_rank):
            message = f"expected an input of {batched_rank} dimensions, or {batched_rank - 1} without a batch"
            raise explained(ValueError(f"{name}: {message}"), self._clash(input, batched_rank), input=input)
        if input.shape[-1] != self.input_size:
            message = f"expected input_size={self.input_size} features, got {input.shape[-1]}"
            raise explained(RuntimeError(f"{name}: {message}"), self._clash(input, batched_rank), input=input)

    def _clash(self, input: Tensor, batched_rank: int) -> Clash:
        one = [*[Dim("steps")] * (batched_rank - 2), Dim("features", self.input_size)]
        batched = one.copy()
        batched.insert(0 if getattr(self, "batch_first", False) else batched_rank - 2, Dim("batch"))
        changes = transposed, unsqueezed, squeezed
        return layer_clash("input", tuple(input.shape), [batched, one], *changes, setting="input_size")

    def _first_state(self, hx: Any, input: Tensor, leading: tuple[int, ...]) -> list[Tensor]:
        """Return the hidden state, and an LSTM's cell, with these sizes before their features."""
        name, is_pair = type(self).__name__, self.mode == "LSTM"
        shapes = [(*leading, self.proj_size or self.hidden_size), *[(*leading, self.hidden_size)] * is_pair]
        if hx is None:
            return [input.new_zeros(shape) for shape in shapes]
        if is_pair and len(hx) != 2:
            raise explained(RuntimeError(f"{name}: hx must be a pair, (hidden state, cell state)"), hx=hx)
        state = list(hx) if is_pair else [hx]
        for part, shape in zip(state, shapes, strict=True):
            require_tensor(name, hx=part)
            if part.shape != shape:
                message = f"expected a state of shape {shape}, got {tuple(part.shape)}"
                labels = ["layers"] * isinstance(self, RNNBase) + ["batch"]
                form = [*map(Dim, labels, leading), Dim("features", shape[-1])]
                clash = layer_clash("hx", tuple(part.shape), [form], batch_swapped, unsqueezed, squeezed)
                raise explained(RuntimeError(f"{name}: {message}"), clash, input=input, hx=part)
        return state

    def _as_returned(self, state: list[Tensor]) -> Any:
        return tuple(state) if self.mode == "LSTM" else state[0]

    def extra_repr(self) -> str:
        changed = (name for name, usual in self._SHOWN_UNLESS.items() if getattr(self, name, usual) != usual)
        return f"{self.input_size}, {self.hidden_size}" + "".join(
            f", {name}={getattr(self, name)}" for name in changed
        )


class RNNBase(_Recurrent):
    """The base of RNN, LSTM and GRU.

    The input is (steps, batch, input_size), or (batch, steps, input_size) with `batch_first`. The result is
    the top layer's hidden state at each step, and each layer's last state. A state, given or returned, is
    (num_layers * directions, batch, hidden_size) whatever `batch_first` says. A `PackedSequence` gives one
    back, with each sequence's state from its own last step. An LSTM's `proj_size` narrows its hidden state.
    """

    _SHOWN_UNLESS: ClassVar = {
        "proj_size": 0,
        "num_layers": 1,
        "bias": True,
        "batch_first": False,
        "dropout": 0,
        "bidirectional": False,
    }

    def __init__(
        self,
        mode: str,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
        proj_size: int = 0,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        name = type(self).__name__
        if mode not in _GATES:
            raise ValueError(f"{name}: mode must be one of {list(_GATES)}, got {mode!r}")
        if proj_size and not (mode == "LSTM" and 0 < proj_size < hidden_size):
            raise ValueError(
                f"{name}: proj_size is for an LSTM, and must be below hidden_size; got {proj_size}"
            )
        if num_layers <= 0:
            raise ValueError(f"{name}: num_layers must be at least 1, got {num_layers}")
        if isinstance(dropout, bool) or not 0 <= dropout <= 1:
            raise ValueError(f"{name}: dropout must be a probability between 0 and 1, got {dropout}")
        if dropout and num_layers == 1:
            warn(f"{name}: dropout acts between layers, so it does nothing with num_layers=1")
        self.num_layers = num_layers
        self.batch_first = batch_first
        self.dropout = float(dropout)
        self.bidirectional = bidirectional
        self.proj_size = proj_size
        directions = ("", "_reverse") if bidirectional else ("",)
        sizes = [input_size] + [(proj_size or hidden_size) * len(directions)] * (num_layers - 1)
        self._all_weights = [
            self._add_weights(f"_l{layer}{direction}", features, device=device, dtype=dtype)
            for layer, features in enumerate(sizes)
            for direction in directions
        ]
        # Private in PyTorch too, but the notebooks of Dive into Deep Learning read it.
        self._flat_weights_names = [each for names in self._all_weights for each in names]
        self.reset_parameters()

    @property
    def all_weights(self) -> list[list[Tensor]]:
        """The parameters, in a list for each layer and direction."""
        return [[getattr(self, name) for name in names] for names in self._all_weights]

    def flatten_parameters(self) -> None:
        """Nothing to do: PyTorch packs the weights for cuDNN here, and inbook reads them where they are."""

    def _check_input(self, input: Tensor, batched_rank: int) -> None:
        super()._check_input(input, batched_rank)
        if input.dtype is not (wanted := self.weight_ih_l0.dtype) and not lower_precision_for(input):
            message = (
                f"{type(self).__name__}: the input needs the weights' dtype; convert it with .to({wanted})"
            )
            raise explained(ValueError(message), input=input)

    def forward(self, input: Tensor | PackedSequence, hx: Any = None) -> tuple[Any, Any]:
        if isinstance(input, PackedSequence):
            return self._forward_packed(input, hx)
        self._check_input(input, batched_rank=3)
        is_batched = input.ndim == 3
        if is_batched and self.batch_first:
            input = input.transpose(0, 1)
        if not len(input):
            raise explained(RuntimeError(f"{type(self).__name__}: the sequence has no steps"), input=input)
        state = self._first_state(hx, input, (len(self._all_weights), *input.shape[1:-1]))
        if self.mode == "LSTM" and not self.proj_size and (lower := lower_precision_for(input)):
            state = [
                part.to(lower) for part in state
            ]  # the one layer that PyTorch lowers whole on the CPU too
        if is_batched:
            output, state = self._run_layers(input, state)
            return output.transpose(0, 1) if self.batch_first else output, self._as_returned(state)
        output, state = self._run_layers(input.unsqueeze(1), [part.unsqueeze(1) for part in state])
        return output.squeeze(1), self._as_returned([part.squeeze(1) for part in state])

    def _forward_packed(self, input: PackedSequence, hx: Any) -> tuple[PackedSequence, Any]:
        def ordered(state: list[Tensor], order: Tensor | None) -> list[Tensor]:
            return state if order is None else [part.index_select(1, order) for part in state]

        if input.data.ndim != 2:
            message = f"{type(self).__name__}: expected packed data of shape (rows, input_size)"
            raise explained(RuntimeError(message), data=input.data)
        self._check_input(input.data, batched_rank=2)
        sizes = input.batch_sizes.tolist()
        state = self._first_state(hx, input.data, (len(self._all_weights), sizes[0]))
        output, state = self._run_layers(
            input.data,
            ordered(state, input.sorted_indices),
            functools.partial(run_packed, sizes),
            lambda rows: rows.index_select(0, reversing_rows(input.batch_sizes).to(rows.device)),
        )
        return input._replace(data=output), self._as_returned(ordered(state, input.unsorted_indices))

    def _run_layers(
        self,
        sequence: Tensor,
        state: list[Tensor],
        run: Callable[..., tuple[Tensor, list[Tensor]]] = run_steps,
        reverse: Callable[[Tensor], Tensor] = lambda steps: steps.flip(0),
    ) -> tuple[Tensor, list[Tensor]]:
        last_states: list[list[Tensor]] = []

        def run_next(input: Tensor) -> Tensor:
            place = len(last_states)
            weights = {name.partition("_l")[0]: getattr(self, name) for name in self._all_weights[place]}
            output, last = run(self.mode, input, [part[place] for part in state], Weights(**weights))
            last_states.append(last)
            return output

        for layer in range(self.num_layers):
            if layer and self.dropout:
                sequence = F.dropout(sequence, self.dropout, self.training)
            output = run_next(sequence)
            sequence = (
                cat([output, reverse(run_next(reverse(sequence)))], -1) if self.bidirectional else output
            )
        if self.mode == "GRU" and sequence.requires_grad and not self.bidirectional:
            # Backward reads the kernel's output, so the caller gets a copy that it may write to.
            sequence = sequence.clone()
        return sequence, [stack(parts) for parts in zip(*last_states, strict=True)]


class RNN(RNNBase):
    """Elman's network: `hidden = tanh(linear(input) + linear(hidden))` at each step.

    Returns `output, hidden`. See `RNNBase` for the shapes, and for the settings after `nonlinearity`.
    """

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        nonlinearity: str = "tanh",
        *args: Any,
        **kwargs: Any,
    ) -> None:
        super().__init__(_plain_mode(nonlinearity), input_size, hidden_size, num_layers, *args, **kwargs)
        self.nonlinearity = nonlinearity


class LSTM(RNNBase):
    """Long short-term memory: gates choose what a cell state forgets, takes in and shows at each step.

    Returns `output, (hidden, cell)`. See `RNNBase` for the shapes and settings.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("LSTM", input_size, hidden_size, *args, **kwargs)


class GRU(RNNBase):
    """Gated recurrent units: at each step, a gate blends the hidden state with a new candidate.

    Returns `output, hidden`. See `RNNBase` for the shapes and settings.
    """

    def __init__(self, input_size: int, hidden_size: int, *args: Any, **kwargs: Any) -> None:
        super().__init__("GRU", input_size, hidden_size, *args, **kwargs)


class RNNCellBase(_Recurrent):
    """The base of the cells: (batch, input_size) and a state of (batch, hidden_size) give the next state."""

    _SHOWN_UNLESS: ClassVar = {"bias": True, "nonlinearity": "tanh"}

    def __init__(self, mode: str, input_size: int, hidden_size: int, bias: bool, **options: Any) -> None:
        super().__init__(mode, input_size, hidden_size, bias)
        self._add_weights("", input_size, **options)
        if not bias:
            self.register_parameter("bias_ih", None)
            self.register_parameter("bias_hh", None)
        self.reset_parameters()

    def forward(self, input: Tensor, hx: Any = None) -> Any:
        self._check_input(input, batched_rank=2)
        shape = (*input.shape[:-1], self.hidden_size)
        state = [part.reshape(-1, self.hidden_size) for part in self._first_state(hx, input, shape[:-1])]
        weights = Weights(self.weight_ih, self.weight_hh, self.bias_ih, self.bias_hh)
        _, state = run_steps(self.mode, input.reshape(1, -1, self.input_size), state, weights)
        # Copies, since programs detach a state in place, which a view doesn't allow.
        return self._as_returned([part.reshape(shape).clone() for part in state])


class RNNCell(RNNCellBase):
    """One step of an `RNN`. Returns the next hidden state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        nonlinearity: str = "tanh",
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(_plain_mode(nonlinearity), input_size, hidden_size, bias, device=device, dtype=dtype)
        self.nonlinearity = nonlinearity


class LSTMCell(RNNCellBase):
    """One step of an `LSTM`. Returns the next `(hidden, cell)`."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__("LSTM", input_size, hidden_size, bias, device=device, dtype=dtype)


class GRUCell(RNNCellBase):
    """One step of a `GRU`. Returns the next hidden state."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        bias: bool = True,
        device: Device | None = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__("GRU", input_size, hidden_size, bias, device=device, dtype=dtype)
