"""In inference, a batch norm is a fixed scale and shift, which the layer before it can apply for nothing."""

import functools
from collections.abc import Sequence
from typing import Any

from inbook.autograd.grad_mode import no_grad
from inbook.compiler.program import Buffer, Derivation, Instruction, Operand, Program, Role
from inbook.core.array import Array
from inbook.core.layout import contiguous
from inbook.core.tensor_base import made_here
from inbook.ops.convolution import CONVOLUTION
from inbook.ops.matmul import LINEAR
from inbook.ops.normalisation import BATCH_NORM_EVALUATING


def _folded(arrays: Sequence[Array | None], eps: float) -> list[Array]:
    tensors: list[Any] = [array and made_here(array, "fold") for array in arrays]
    weight, bias, scale, shift, mean, variance = tensors
    with no_grad():
        factor = (variance + eps).rsqrt() * (1 if scale is None else scale)
        new_bias = ((0 if bias is None else bias) - mean) * factor + (0 if shift is None else shift)
        new_weight = weight * factor.view(-1, *[1] * (weight.ndim - 1))
    return [new_weight._array, new_bias._array]


def _is_steady(operand: Operand | None) -> bool:
    if operand is None:
        return True
    buffer = operand.buffer
    is_as_given = buffer.array is not None and buffer.array.layout is operand.layout
    return buffer.is_steady and is_as_given and operand.layout.is_contiguous


def _fold(program: Program, layer: Instruction, norm: Instruction) -> bool:
    sources, eps = [*layer.inputs[1:], *norm.inputs[1:5]], norm.own_reads()[-1].buffer.array
    if not (eps and all(map(_is_steady, sources))):
        return False
    arrays = [operand and operand.buffer.array for operand in sources]
    weight = layer.own_reads()[1].layout
    layouts = weight, contiguous(weight.dtype, weight.shape[:1]).on(weight.on_gpu)
    buffers = [
        Buffer(Role.DERIVED, layout.nbytes, is_steady=True, on_gpu=layout.on_gpu) for layout in layouts
    ]
    program.derivations.append(Derivation(buffers, functools.partial(_folded, arrays, eps.pointer[0])))
    program.relied_on += filter(None, arrays)
    layer.inputs[1:] = (Operand(buffer, 0, layout) for buffer, layout in zip(buffers, layouts, strict=True))
    layer.folded.append(norm)
    return True


def fold_batch_norms(program: Program) -> None:
    uses, instructions = program.uses(), program.instructions
    new_names, folded = {}, set()
    for place, norm in enumerate(instructions):
        if norm.op is not BATCH_NORM_EVALUATING:
            continue
        between, (out, *statistics) = norm.own_reads()[0], norm.outputs
        layer = instructions[uses[between.buffer][0]]
        # A dense layer's features are its last dimension, and a norm's channels are dimension 1.
        is_layer = layer.op is CONVOLUTION or (layer.op is LINEAR and between.layout.ndim == 2)
        is_private = all(
            each.buffer.role is Role.TEMPORARY and uses[each.buffer][1:] in ([], [place])
            for each in (between, *statistics)
        )
        if is_layer and is_private and layer.outputs == [between] and _fold(program, layer, norm):
            new_names[between.buffer] = out.buffer
            folded.add(norm)
    program.instructions = [instruction for instruction in instructions if instruction not in folded]
    program.rename(new_names)
