"""The sequential part of a recurrent layer, in one direction. Sequences are (steps, batch, features)."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING

from inbook.core.apply import apply, apply_all
from inbook.core.dtypes import working_dtype
from inbook.core.layout import Layout, contiguous
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating, check_same_dtype
from inbook.ops.joining import cat, stack
from inbook.ops.matmul import linear, summed_outer_products

if TYPE_CHECKING:
    from inbook._tensor import Tensor

_GATES = {"lstm": 4, "gru": 3}


def _plain(*layouts: Layout | None) -> list[Layout | None]:
    return [layout and contiguous(working_dtype(layout.dtype), layout.shape) for layout in layouts]


def _infer(
    kind: str, projected: Layout, hidden: Layout, cell: Layout | None, weight: Layout, bias: Layout | None
) -> Call:
    if (
        projected.ndim != 3
        or 0 in (projected.shape[0], projected.shape[2])
        or projected.shape[2] % _GATES[kind]
    ):
        raise RuntimeError(f"expected at least one step of {_GATES[kind]} gates, got shape {projected.shape}")
    steps, batch, size = projected.shape
    width = size // _GATES[kind]
    wanted = {
        "hidden state": (hidden, (batch, width)),
        "cell state": (cell, (batch, width)),
        "weight": (weight, (size, width)),
        "bias": (bias, (size,)),
    }
    for name, (layout, shape) in wanted.items():
        if layout and layout.shape != shape:
            raise RuntimeError(f"expected a {name} of shape {shape}, got {layout.shape}")
    check_same_dtype(hidden=hidden, cell=cell, input=projected, weight=weight, bias=bias)
    check_floating("input", projected)
    working = working_dtype(projected.dtype)
    states = contiguous(working, (steps + (kind == "lstm"), batch, width))
    kept = contiguous(working, (steps, batch, size + width))
    read, results = _plain(projected, hidden, cell, weight, bias), [states.like(projected.dtype), kept]
    return Call(f"{kind}_{working.name}", [states, kept], read, (), [steps, batch, width], results)


def _infer_gradient(kind: str, *inputs: Layout | None) -> Call:
    incoming, *_, kept = inputs
    assert incoming and kept
    steps, batch, width = kept.shape[0], *incoming.shape[1:]
    working = working_dtype(incoming.dtype)
    gates, state = (
        contiguous(working, (steps, batch, _GATES[kind] * width)),
        contiguous(working, (batch, width)),
    )
    outputs = (
        [gates, state, state, contiguous(working, gates.shape[1:])]
        if kind == "lstm"
        else [gates, state, gates]
    )
    results = [each.like(incoming.dtype) for each in outputs]
    return Call(
        f"{kind}_gradient_{working.name}", outputs, _plain(*inputs), (), [steps, batch, width], results
    )


def _weight_gradient(to_gates: Tensor, first: Tensor, states: Tensor) -> Tensor:
    return summed_outer_products(to_gates, cat([first[None], states[: len(to_gates) - 1]]))


def _lstm_gradients(
    grad: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor, out: Tensor, kept: Tensor
) -> tuple[Tensor | None, ...]:
    to_gates, to_hidden, to_cell, to_bias = apply_all(
        LSTM_GRADIENT, (grad, hidden, cell, weight, None, out, kept)
    )
    return to_gates, to_hidden, to_cell, _weight_gradient(to_gates, hidden, out), to_bias


def _gru_gradients(
    grad: Tensor, hidden: Tensor, weight: Tensor, out: Tensor, kept: Tensor
) -> tuple[Tensor | None, ...]:
    to_projected, to_hidden, to_gates = apply_all(GRU_GRADIENT, (grad, hidden, None, weight, None, out, kept))
    return to_projected, to_hidden, None, _weight_gradient(to_gates, hidden, out), to_gates


def _plain_lstm(
    projected: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor, bias: Tensor | None
) -> Tensor:
    states = []
    for step in projected:
        input, forget, candidate, output = (step + linear(hidden, weight, bias)).chunk(4, 1)
        cell = forget.sigmoid() * cell + input.sigmoid() * candidate.tanh()
        hidden = output.sigmoid() * cell.tanh()
        states.append(hidden)
    return stack([*states, cell])


def _plain_gru(projected: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    states = []
    for step in projected:
        from_input, from_state = step.chunk(3, 1), linear(hidden, weight, bias).chunk(3, 1)
        reset, update = ((from_input[gate] + from_state[gate]).sigmoid() for gate in (0, 1))
        hidden = (from_input[2] + reset * from_state[2]).tanh().lerp(hidden, update)
        states.append(hidden)
    return stack(states)


def _multiply_adds(states: Layout, projected: Layout, *_: Layout | None) -> int:
    return projected.numel * states.shape[-1]


_INPUTS = "projected hidden cell? weight bias?"
LSTM = Op(
    "lstm",
    Kind.FUSED,
    _INPUTS.replace("cell?", "cell"),
    outputs="out kept",
    infer=functools.partial(_infer, "lstm"),
    multiply_adds=_multiply_adds,
    joint_gradient=_lstm_gradients,
    decomposition=_plain_lstm,
)
GRU = Op(
    "gru",
    Kind.FUSED,
    _INPUTS,
    outputs="out kept",
    infer=functools.partial(_infer, "gru"),
    multiply_adds=_multiply_adds,
    joint_gradient=_gru_gradients,
    decomposition=_plain_gru,
)
LSTM_GRADIENT, GRU_GRADIENT = (
    Op(
        f"{kind}_gradient",
        Kind.FUSED,
        "incoming hidden cell? weight bias? states kept",
        outputs=f"to_projected to_hidden {others}",
        infer=functools.partial(_infer_gradient, kind),
        multiply_adds=lambda to_projected, incoming, *_: _multiply_adds(incoming, to_projected),
    )
    for kind, others in (("lstm", "to_cell to_bias"), ("gru", "to_gates"))
)


def lstm_steps(
    projected: Tensor, hidden: Tensor, cell: Tensor, weight: Tensor, bias: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Every hidden state, and the last cell. `projected` is `linear(input, weight_ih)`."""
    states = apply(LSTM, (projected, hidden, cell, weight, bias))
    return states[:-1], states[-1]


def gru_steps(projected: Tensor, hidden: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """Every hidden state. `projected` is `linear(input, weight_ih, bias_ih)`."""
    return apply(GRU, (projected, hidden, None, weight, bias))
