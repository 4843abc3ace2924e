"""The arithmetic of one recurrent layer in one direction, over a plain or a packed sequence."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from inbook._tensor import Tensor
from inbook.core.dtypes import promote_types
from inbook.nn import functional as F
from inbook.ops.autocasting import cached_cast, lower_precision_for
from inbook.ops.creation import arange
from inbook.ops.joining import cat, stack
from inbook.ops.recurrent import gru_steps, lstm_steps


class Weights(NamedTuple):
    """The parameters of one layer in one direction: "ih" reads the input, and "hh" the hidden state."""

    weight_ih: Tensor
    weight_hh: Tensor
    bias_ih: Tensor | None = None
    bias_hh: Tensor | None = None
    weight_hr: Tensor | None = None  # an LSTM's projection of its hidden state


def run_steps(
    mode: str, input: Tensor, state: Sequence[Tensor], weights: Weights
) -> tuple[Tensor, list[Tensor]]:
    """Return every hidden state, and the last state, for an input of shape (steps, batch, features)."""
    if mode == "LSTM" and weights.bias_ih is not None and weights.bias_hh is not None:
        # Only their sum matters, and the kernel finds its gradient on the way.
        weights = weights._replace(bias_ih=None, bias_hh=weights.bias_ih + weights.bias_hh)
    # The input's share of the gates needs no earlier step, so it is one large product.
    projected = F.linear(input, weights.weight_ih, weights.bias_ih)
    if mode in ("LSTM", "GRU") and (lower := lower_precision_for(projected)):
        # As in PyTorch, the gates run in the lower precision on a GPU, and in the state's on the CPU.
        dtype = lower if projected.is_cuda else promote_types(lower, state[-1].dtype)
        projected, *state = (cached_cast(each, dtype) for each in (projected, *state))
        bias = None if weights.bias_hh is None else cached_cast(weights.bias_hh, dtype)
        weights = weights._replace(weight_hh=cached_cast(weights.weight_hh, dtype), bias_hh=bias)
    hidden = state[0]
    if weights.weight_hr is not None:
        cell, outputs = state[1], []
        for step in projected:
            gates = step + F.linear(hidden, weights.weight_hh, weights.bias_hh)
            write, forget, candidate, show = gates.chunk(4, 1)
            cell = forget.sigmoid() * cell + write.sigmoid() * candidate.tanh()
            hidden = F.linear(show.sigmoid() * cell.tanh(), weights.weight_hr)
            outputs.append(hidden)
        return stack(outputs), [hidden, cell]
    if mode == "LSTM":
        output, cell = lstm_steps(projected, hidden, state[1], weights.weight_hh, weights.bias_hh)
        return output, [output[-1], cell]
    if mode == "GRU":
        output = gru_steps(projected, hidden, weights.weight_hh, weights.bias_hh)
        return output, [output[-1]]
    activation = F.tanh if mode == "RNN_TANH" else F.relu
    outputs = []
    for step in projected:
        hidden = activation(step + F.linear(hidden, weights.weight_hh, weights.bias_hh))
        outputs.append(hidden)
    return stack(outputs), [hidden]


def run_packed(
    sizes: list[int], mode: str, rows: Tensor, state: Sequence[Tensor], weights: Weights
) -> tuple[Tensor, list[Tensor]]:
    """`run_steps` for a packed sequence, once for each stretch of steps in which no sequence ends."""
    stretches = [(len(list(steps)), size) for size, steps in itertools.groupby(sizes)]
    parts = rows.split([steps * size for steps, size in stretches])
    outputs, ended = [], []
    for part, shape in zip(parts, stretches, strict=True):
        ended.append([each[shape[1] :] for each in state])
        output, state = run_steps(
            mode, part.unflatten(0, shape), [each[: shape[1]] for each in state], weights
        )
        outputs.append(output.flatten(0, 1))
    return cat(outputs), [cat(pieces) for pieces in zip(state, *reversed(ended), strict=True)]


def reversing_rows(sizes: Tensor) -> Tensor:
    """The order of a packed sequence's rows that reverses each sequence within its own length."""
    is_present = arange(int(sizes[0]), device=sizes.device) < sizes[:, None]
    steps, sequences = is_present.nonzero().unbind(1)
    first_rows = sizes.cumsum(0) - sizes
    rows: Tensor = first_rows[is_present.sum(0)[sequences] - 1 - steps] + sequences
    return rows
