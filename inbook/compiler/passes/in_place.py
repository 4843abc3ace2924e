"""Writes an elementwise result over an input that is needed no more. A plain copy then goes altogether."""

from collections.abc import Iterator

from inbook.compiler.chains import is_flat, runs_of
from inbook.compiler.program import Buffer, Instruction, Program, Role


def _is_plain_copy(instruction: Instruction) -> bool:
    walks = instruction.layouts
    return instruction.kernel == "copy" and len(walks) == 2 and walks[0] == walks[1] and is_flat(walks[0])


def _replaceable(instruction: Instruction, link: Instruction) -> Iterator[Buffer]:
    """The buffers that lie just as the link's output does, and that this instruction reads no more."""
    members, out = instruction.members, link.outputs[0]
    links = members if instruction.is_elementwise or not instruction.chain else instruction.chain
    later = {operand.buffer for each in members[members.index(link) + 1 :] for operand in each.own_reads()}
    later |= {each.outputs[0].buffer for each in members[members.index(link) + 1 :]}
    if links is not members:  # the kernel reads all of its inputs throughout
        later |= {operand.buffer for operand in instruction.own_reads()}
    runs = [run for each in links for run in runs_of(each)]
    for buffer in dict.fromkeys(run[0] for run in runs):
        is_alike = all(run[1:] == (0, link.layouts[-1]) for run in runs if run[0] is buffer)
        if (
            is_alike
            and (buffer.nbytes, buffer.on_gpu) == (out.buffer.nbytes, out.buffer.on_gpu)
            and buffer not in later
        ):
            yield buffer


def write_in_place(program: Program) -> None:
    uses, new_names, kept = program.uses(), dict[Buffer, Buffer](), []
    for place, instruction in enumerate(program.instructions):
        is_copy, is_needed = _is_plain_copy(instruction), True
        taken: set[Buffer] = set()
        for link in instruction.members if instruction.is_elementwise or is_copy else instruction.chain:
            out = link.outputs[0]
            is_new = out.buffer.role in (Role.TEMPORARY, Role.RESULT) and uses[out.buffer][0] == place
            earlier = instruction.members[: instruction.members.index(link)]
            if not (is_new and out.is_whole) or any(each.outputs[0].buffer is out.buffer for each in earlier):
                continue
            for buffer in _replaceable(instruction, link):
                is_spent = buffer.role is Role.TEMPORARY and uses[buffer][-1] == place
                if is_spent and buffer is not out.buffer and buffer not in taken:
                    new_names[buffer], is_needed = out.buffer, not is_copy
                    taken.add(buffer)
                    break
        if is_needed:
            kept.append(instruction)
    program.keep(kept)
    program.rename(new_names)
