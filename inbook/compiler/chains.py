"""Turns elementwise instructions into the plan of one chain. Its form is given in kernels/cpu/chain.h."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any, TypeAlias

from inbook.backend import gpu
from inbook.backend.library import lib
from inbook.compiler.program import Buffer, Instruction, Operand, Role
from inbook.core import dtypes
from inbook.core.layout import Walk

MAX_REGISTERS, MAX_INPUTS = 24, 4
MOST_GPU_DIMENSIONS = 176  # of all the operands together; see kernels/cuda/chain.cu
_WORKING = {dtype.code: dtype for dtype in (dtypes.float32, dtypes.float64)}

# Some elements, in the order that a chain visits them.
Run: TypeAlias = tuple[Buffer, int, Walk]


@functools.cache
def _op_number(kernel: str, on_gpu: bool) -> int:
    return int((gpu.machine.runtime().lib if on_gpu else lib).ib_find_elementwise(kernel.encode()))


def can_link(instruction: Instruction) -> bool:
    """A value that stays in a register must be what memory would have given back."""
    if not instruction.is_elementwise or _op_number(instruction.kernel, instruction.is_for_gpu) < 0:
        return False
    working = _WORKING.get(instruction.attributes[0])
    return working is not None and instruction.outputs[0].layout.dtype in (working, dtypes.bool)


def runs_of(link: Instruction) -> list[Run]:
    """Those of its inputs, and last that of its output."""
    operands: list[Any] = [*link.inputs, *link.outputs]
    return [(x.buffer, x.offset, walk) for x, walk in zip(operands, link.layouts, strict=True)]


def is_flat(walk: Walk) -> bool:
    return walk.strides == (1,)


def fit_in_a_chain(links: Sequence[Instruction]) -> bool:
    walks = [*(run[2] for run in _read_first(links)), *(link.layouts[-1] for link in links)]
    dimensions = sum(len(walk.shape) for walk in walks) if links[0].is_for_gpu else 0
    return len(walks) <= MAX_REGISTERS and dimensions <= MOST_GPU_DIMENSIONS


def _read_first(links: Sequence[Instruction]) -> dict[Run, Operand]:
    """What the links read and have not made themselves."""
    read: dict[Run, Any] = {}
    made = set()
    for link in links:
        *sources, result = runs_of(link)
        read |= {run: operand for run, operand in zip(sources, link.inputs, strict=True) if run not in made}
        made.add(result)
    return read


def lower_chain(links: Sequence[Instruction]) -> tuple[list[Walk], list[int], list[Operand]]:
    """The chain's layouts, attributes and operands."""
    read = _read_first(links)
    last_writer = {runs_of(link)[-1]: link for link in links}
    stored = [link for run, link in last_writer.items() if run[0].role is not Role.REGISTER]
    in_order = [*stored, *(link for link in links if link not in stored)]
    result_of = {link: register for register, link in enumerate(in_order, len(read))}
    holding = {run: register for register, run in enumerate(read)}
    attributes = [links[0].attributes[0], len(read), len(links)]
    for link in links:
        *sources, result = runs_of(link)
        inputs = [holding[run] for run in sources]
        attributes += (
            _op_number(link.kernel, link.is_for_gpu),
            *(inputs * MAX_INPUTS)[:MAX_INPUTS],
            result_of[link],
        )
        holding[result] = result_of[link]
    walks = [*(run[2] for run in read), *(link.layouts[-1] for link in stored)]
    return walks, attributes, [*read.values(), *(link.outputs[0] for link in stored)]
