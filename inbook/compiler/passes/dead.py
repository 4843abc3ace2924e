"""Drops the instructions whose results nobody can see."""

from inbook.compiler.program import Buffer, Program, Role


def drop_dead(program: Program) -> None:
    needed: set[Buffer] = set()
    alive = []
    for instruction in reversed(program.instructions):
        written = [operand.buffer for operand in instruction.writes()]
        if instruction.error or any(each in needed or each.role is not Role.TEMPORARY for each in written):
            needed.update(operand.buffer for operand in instruction.reads())
            alive.append(instruction)
    program.keep(alive[::-1])
