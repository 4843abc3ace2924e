"""Changes each array's layout once. Eagerly, a convolution and its gradient each reorder the image."""

from collections import Counter

from inbook.compiler.program import Buffer, Program, Role


def share_copies(program: Program) -> None:
    writes = Counter(operand.buffer for each in program.instructions for operand in each.writes())
    copies: dict[object, dict[object, Buffer]] = {}  # by the memory that they are still true copies of
    new_names, kept = {}, []
    for instruction in program.instructions:
        if instruction.kernel == "copy" and len(instruction.inputs) == 1:
            (source,), (copy,) = instruction.own_reads(), instruction.outputs
            if copy.buffer.role is Role.TEMPORARY and copy.is_whole and writes[copy.buffer] == 1:
                earlier = copies.setdefault(source.buffer.memory, {})
                first = earlier.setdefault((source, copy.layout, *instruction.layouts), copy.buffer)
                if first is not copy.buffer:
                    new_names[copy.buffer] = first
                    continue
        for operand in instruction.writes():
            copies.pop(operand.buffer.memory, None)
        kept.append(instruction)
    program.keep(kept)
    program.rename(new_names)
