"""Drops the instructions whose results nobody can see."""

from inbook.compiler.program import Buffer, Program, Role


def drop_dead(program: Program) -> None:
    needed: set[Buffer] = set()
    alive = []
    for instruction in reversed(program.instructions):
        written = [operand.buffer for operand in instruction.writes()]
        if any(buffer in needed or buffer.role is not Role.TEMPORARY for buffer in written):
            needed.update(operand.buffer for operand in instruction.reads())
            alive.append(instruction)
    program.keep(alive[::-1])
