"""RNN, GRU and LSTM. The usual settings run on the fused kernels, and the rest step by step."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

import inbook
from inbook import Tensor
from inbook.nn import functional as F
from inbook.onnx.operators.signatures import Floats
from inbook.ops.recurrent import gru_steps, lstm_steps

Activation: TypeAlias = Literal[
    "Relu",
    "Tanh",
    "Sigmoid",
    "Affine",
    "LeakyRelu",
    "ThresholdedRelu",
    "ScaledTanh",
    "HardSigmoid",
    "Elu",
    "Softsign",
    "Softplus",
]
Direction: TypeAlias = Literal["forward", "reverse", "bidirectional"]
Function: TypeAlias = Callable[[Tensor], Tensor]
States: TypeAlias = tuple[Tensor, ...]

# Each with the defaults of the parameters that it takes: alpha, and perhaps beta.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "Relu": (F.relu, ()),
    "Tanh": (inbook.tanh, ()),
    "Sigmoid": (inbook.sigmoid, ()),
    "Affine": (lambda x, alpha, beta: x * alpha + beta, (1, 0)),
    "LeakyRelu": (F.leaky_relu, (0.01,)),
    "ThresholdedRelu": (lambda x, alpha: F.threshold(x, alpha, 0), (1,)),
    "ScaledTanh": (lambda x, alpha, beta: (x * beta).tanh() * alpha, (1, 1)),
    "HardSigmoid": (lambda x, alpha, beta: (x * alpha + beta).clamp(0, 1), (0.2, 0.5)),
    "Elu": (F.elu, (1,)),
    "Softsign": (F.softsign, ()),
    "Softplus": (F.softplus, ()),
}
_USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}
# Where ONNX has each of PyTorch's gates.
_GATES = {"RNN": (0,), "GRU": (1, 0, 2), "LSTM": (0, 2, 3, 1)}


class _Cell(NamedTuple):
    """One direction's weights, with the gates in PyTorch's order."""

    kind: str
    weight: Tensor
    bias: Tensor | None
    peepholes: Tensor | None
    functions: list[Function]
    variant: int  # a GRU's linear_before_reset, or an LSTM's input_forget

    def step(self, projected: Tensor, states: States) -> States:
        hidden = states[0]
        if self.kind == "GRU":
            return (self._gru(projected, hidden),)
        gates = projected + F.linear(hidden, self.weight, self.bias)
        if self.kind == "RNN":
            return (self.functions[0](gates),)
        (input, forget, candidate, output), cell = gates.chunk(4, 1), states[1]
        gate, squash, last = self.functions
        if self.peepholes is not None:
            to_input, to_output, to_forget = self.peepholes.chunk(3)
            input, forget = input + to_input * cell, forget + to_forget * cell
        cell = (1 - gate(input) if self.variant else gate(forget)) * cell + gate(input) * squash(candidate)
        return gate(output if self.peepholes is None else output + to_output * cell) * last(cell), cell

    def _gru(self, projected: Tensor, hidden: Tensor) -> Tensor:
        (gate, squash), from_input = self.functions, projected.chunk(3, 1)
        from_state = F.linear(hidden, self.weight, self.bias).chunk(3, 1)
        reset, update = (gate(from_input[place] + from_state[place]) for place in (0, 1))
        if self.variant:
            recalled = reset * from_state[2]
        else:
            bias = None if self.bias is None else self.bias.chunk(3)[2]
            recalled = F.linear(reset * hidden, self.weight.chunk(3)[2], bias)
        return squash(from_input[2] + recalled).lerp(hidden, update)


def _functions(names: Sequence[str], alphas: Floats, betas: Floats, clip: float | None) -> Iterator[Function]:
    given = iter(alphas), iter(betas)
    for name in names:
        function, defaults = _ACTIVATIONS[name]
        settings = [next(values, default) for values, default in zip(given, defaults, strict=False)]
        yield _bound(function, settings, clip)


def _bound(function: Callable[..., Tensor], settings: Floats, clip: float | None) -> Function:
    return lambda x: function(x if clip is None else x.clamp(-clip, clip), *settings)


def _step_by_step(
    cell: _Cell, projected: Tensor, states: States, counts: Tensor | None
) -> tuple[Tensor, States]:
    """`counts` is true at each step that is part of its sequence."""
    outputs = []
    for place, step in enumerate(projected):
        new = cell.step(step, states)
        if counts is None:
            states = new
            outputs.append(new[0])
        else:
            states = tuple(inbook.where(counts[place], a, b) for a, b in zip(new, states, strict=True))
            outputs.append(new[0].masked_fill(~counts[place], 0))
    return inbook.stack(outputs), states


def _fused(cell: _Cell, projected: Tensor, states: States) -> tuple[Tensor, States]:
    if cell.kind == "GRU":
        outputs = gru_steps(projected, states[0], cell.weight, cell.bias)
        return outputs, (outputs[-1],)
    outputs, last = lstm_steps(projected, states[0], states[1], cell.weight, cell.bias)
    return outputs, (outputs[-1], last)


def layer(kind: str) -> Callable[..., Any]:
    def reordered(gates: Tensor) -> Tensor:
        parts = gates.chunk(len(_GATES[kind]))
        return inbook.cat([parts[place] for place in _GATES[kind]])

    def apply(
        input: Tensor,
        weights: Tensor,
        recurrence: Tensor,
        biases: Tensor | None = None,
        lengths: Tensor | None = None,
        hidden: Tensor | None = None,
        cell_state: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        activation_alpha: Floats = (),
        activation_beta: Floats = (),
        activations: Sequence[Activation] = (),
        clip: float | None = None,
        direction: Direction = "forward",
        hidden_size: int | None = None,
        input_forget: int = 0,
        layout: Literal[0, 1] = 0,
        linear_before_reset: int = 0,
    ) -> tuple[Tensor, ...]:
        reversals, usual = {"forward": [False], "reverse": [True]}.get(direction, [False, True]), _USUAL[kind]
        if (input.ndim, recurrence.ndim) != (3, 3) or hidden_size not in (None, recurrence.shape[2]):
            shapes = f"{tuple(input.shape)} and {tuple(recurrence.shape)}"
            raise RuntimeError(f"expected a 3-D input, and weights for a size of {hidden_size}, got {shapes}")
        input = input.transpose(0, 1) if layout else input
        blank = input.new_zeros(len(reversals), input.shape[1], recurrence.shape[2])
        firsts = [blank if x is None else x.transpose(0, 1) if layout else x for x in (hidden, cell_state)]
        names = list(activations) or usual * len(reversals)
        functions = list(_functions(names, activation_alpha, activation_beta, clip))
        has_kernel = {"GRU": linear_before_reset, "LSTM": peepholes is None and not input_forget}.get(kind)
        has_kernel = has_kernel and names == usual * len(reversals) and clip is None and lengths is None
        sides = []
        for side, is_reversed in enumerate(reversals):
            bias_in, bias = (None, None) if biases is None else map(reordered, biases[side].chunk(2))
            own = functions[side * len(usual) : (side + 1) * len(usual)]
            if kind == "LSTM" and clip is not None:  # the cell's own state isn't clipped
                own[2] = list(_functions(names, activation_alpha, activation_beta, None))[side * 3 + 2]
            peeping = None if peepholes is None else peepholes[side]
            cell = _Cell(
                kind, reordered(recurrence[side]), bias, peeping, own, input_forget or linear_before_reset
            )
            projected = F.linear(input.flip(0) if is_reversed else input, reordered(weights[side]), bias_in)
            states = tuple(each[side] for each in firsts[: 1 + (kind == "LSTM")])
            counts = None
            if lengths is not None:
                counts = inbook.arange(len(input), device=input.device)[:, None, None] < lengths[:, None]
                counts = counts.flip(0) if is_reversed else counts
            outputs, lasts = (
                _fused(cell, projected, states)
                if has_kernel
                else _step_by_step(cell, projected, states, counts)
            )
            sides.append((outputs.flip(0) if is_reversed else outputs, *lasts))
        sequences, *ends = zip(*sides, strict=True)
        out = inbook.stack(sequences, 1)
        return out.permute(2, 0, 1, 3) if layout else out, *(inbook.stack(each, layout) for each in ends)

    return apply
