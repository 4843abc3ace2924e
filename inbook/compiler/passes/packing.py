"""Lets products keep their packed weights from call to call, where nothing trains those weights."""

from inbook.compiler.program import Instruction, Program

_PACKERS = ("matmul_", "convolution_float")  # each packs its second operand
_WEIGHT = 1


def _packs_steady_weights(instruction: Instruction) -> bool:
    weight = instruction.inputs[_WEIGHT] if instruction.kernel.startswith(_PACKERS) else None
    return weight is not None and weight.buffer.is_steady and not weight.layout.on_gpu


def keep_packed_weights(program: Program) -> None:
    seen = set()
    for instruction in filter(_packs_steady_weights, program.instructions):
        weight = instruction.own_reads()[_WEIGHT]
        if weight not in seen:  # or a loop over time would keep a copy for each of its steps
            seen.add(weight)
            instruction.keeps_packed = True
            program.relied_on += filter(None, [weight.buffer.array])
