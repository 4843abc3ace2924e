"""What each instruction of a function reads: `config.sizes["width"]` is a global, and two steps from it."""

import dis
import functools
from collections.abc import Sequence
from types import CodeType
from typing import Any, Literal, NamedTuple

_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_ATTRIBUTE_STORES = ("STORE_ATTR", "DELETE_ATTR")
Root = Literal["global", "free", "local", "attribute", "import", "pattern"]


class Step(NamedTuple):
    is_attribute: bool  # or else an item
    key: Any


class Path(NamedTuple):
    """A root of "attribute" is an attribute of some object that the bytecode alone can't tell."""

    root: Root
    name: str
    steps: Sequence[Step] = ()
    is_stored: bool = False  # its end is assigned to, not read


def _root_of(instruction: dis.Instruction) -> Root | None:
    name = instruction.opname
    if name == "IMPORT_NAME":
        return "import"
    if name == "MATCH_CLASS":
        return "pattern"
    if instruction.opcode in dis.hasname:
        return "global" if name.endswith(("GLOBAL", "GLOBALS", "NAME")) else "attribute"
    return "free" if name.endswith("DEREF") else "local" if "LOAD_FAST" in name else None


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or (instruction.opname, instruction.argrepr) == (
        "BINARY_OP",
        "[]",
    )


def _steps_after(
    instructions: Sequence[dis.Instruction], place: int, joins: set[int]
) -> tuple[list[Step], bool, int]:
    """The steps from an instruction on, whether the last is a store, and the place after them."""
    steps = []
    while place + 1 < len(instructions) and place not in joins:
        first, second = instructions[place : place + 2]
        if first.opname in _ATTRIBUTE_LOADS + _ATTRIBUTE_STORES:
            steps.append(Step(True, first.argval))
            place += 1
            if first.opname in _ATTRIBUTE_STORES:
                return steps, True, place
        elif (
            first.opname in ("LOAD_CONST", "LOAD_SMALL_INT")
            and _is_subscript(second)
            and place + 1 not in joins
        ):
            steps.append(Step(False, first.argval))
            place += 2
        else:
            break
    return steps, False, place


@functools.lru_cache(maxsize=1024)
def paths_in(code: CodeType) -> dict[int, Path]:
    """By the offset of the instruction that starts each. What this doesn't know is guarded more widely."""
    instructions: list[dis.Instruction] = []
    starts, start = [], None
    joins = set()  # the places that a jump leads to, with some other object in hand
    for each in dis.get_instructions(code):
        # A trace function hears of a long instruction at its prefix, and a jump leads there too.
        start = start or each
        if each.opname != "EXTENDED_ARG":
            if start.is_jump_target:
                joins.add(len(instructions))
            instructions.append(each)
            starts.append(start.offset)
            start = None
    paths, place = {}, 0
    while place < len(instructions):
        instruction, offset = instructions[place], starts[place]
        place += 1
        if root := _root_of(instruction):
            name = instruction.argval[-1] if isinstance(instruction.argval, tuple) else instruction.argval
            steps, is_stored = (
                list[Step](),
                instruction.opname.startswith(("STORE", "DELETE")) and root != "local",
            )
            # Since Python 3.13, one instruction may store a variable and load it. It isn't there yet.
            is_fresh = instruction.opname == "STORE_FAST_LOAD_FAST" and instruction.argval[0] == name
            if root in ("global", "free", "local") and not (is_stored or is_fresh):
                steps, is_stored, place = _steps_after(instructions, place, joins)
            if steps or root != "local":
                paths[offset] = paths[instruction.offset] = Path(root, name, steps, is_stored)
    return paths
