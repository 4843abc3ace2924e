"""Reads the data in a pickle, and runs none of its code.

A pickle is a program for a stack machine. `pickle.Unpickler` with a guarded `find_class` is not enough for
a stranger's file: five bytes make it allocate 64 GB, and a deeply nested key crashes the interpreter.
So `pickletools` parses the instructions, and the machine here carries out those that build data.
"""

from __future__ import annotations

import pickletools
from collections import OrderedDict, deque
from collections.abc import Callable, Mapping
from typing import Any

from inbook.serialization._constructors import NAMESPACES, STANDARD, Name, Placeholder, set_state
from inbook.serialization._source import MAX_DEPTH, BadFileError, Source, damaged, too_deep

_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_EMPTY = {"EMPTY_LIST": list, "EMPTY_DICT": dict, "EMPTY_SET": set}
_LITERALS = frozenset(
    {"INT", "BININT", "BININT1", "BININT2", "LONG", "LONG1", "LONG4", "FLOAT", "BINFLOAT"}
    | {"BINSTRING", "SHORT_BINSTRING"}  # Python 2's bytes, which arrive as Latin-1 text
    | {"BINUNICODE", "SHORT_BINUNICODE", "BINUNICODE8"}
    | {"BINBYTES", "SHORT_BINBYTES", "BINBYTES8", "BYTEARRAY8"}
)
_SEQUENCES = (list, tuple, set, frozenset, deque)


def read_pickle(
    source: Source,
    names: Mapping[str, Any] = STANDARD,
    find_stored: Callable[[Any], Any] | None = None,
) -> Any:
    """The value of the pickle at a source's position.

    `names` says what each global stands for, and `find_stored` what each persistent id does.
    """
    machine = _Machine(names, find_stored, allowance=(1 << 20) + 16 * source.size)
    for instruction, argument, _ in pickletools.genops(source):  # type: ignore[arg-type]
        machine.step(instruction.name, argument)
    (value,) = machine.stack
    _check_result(value)
    return value


class _Machine:
    def __init__(
        self, names: Mapping[str, Any], find_stored: Callable[[Any], Any] | None, allowance: int
    ) -> None:
        self.stack: list[Any] = []
        self._beneath: list[list[Any]] = []  # what lies under each mark
        self._memo: dict[int, Any] = {}
        self._names = names
        self._find_stored = find_stored
        self._allowance = allowance

    def step(self, instruction: str, argument: Any) -> None:
        stack = self.stack
        if instruction in _LITERALS:
            return stack.append(argument)
        match instruction:
            case "BINPUT" | "LONG_BINPUT" | "MEMOIZE":
                self._memo[len(self._memo) if argument is None else argument] = stack[-1]
            case "BINGET" | "LONG_BINGET":
                stack.append(self._memo[argument])
            case "MARK":
                self._beneath.append(stack)
                self.stack = []
            case "TUPLE1" | "TUPLE2" | "TUPLE3":
                stack.append(tuple(reversed([stack.pop() for _ in range(int(instruction[-1]))])))
            case "TUPLE" | "FROZENSET" | "APPENDS" | "SETITEMS" | "ADDITEMS":
                self.stack = self._beneath.pop()
                self._collect(instruction, stack)
            case "APPEND":
                self._collect("APPENDS", [stack.pop()])
            case "SETITEM":
                self._collect("SETITEMS", [stack.pop(-2), stack.pop()])
            case "GLOBAL":
                stack.append(self._find(*argument.split(" ", 1)))
            case "STACK_GLOBAL":
                stack.append(self._find(stack.pop(-2), stack.pop()))
            case "REDUCE" | "NEWOBJ":
                stack.append(self._call(stack.pop(-2), stack.pop()))
            case "BUILD":
                set_state(stack[-2], self._paid_for(stack.pop()))
            case "BINPERSID" if self._find_stored is not None:
                stack.append(self._find_stored(stack.pop()))
            case "PROTO" | "FRAME" | "STOP":
                pass
            case _ if instruction in _CONSTANTS:
                stack.append(_CONSTANTS[instruction])
            case _ if instruction in _EMPTY:
                stack.append(_EMPTY[instruction]())
            case _:
                raise damaged(f"its pickle has a {instruction} instruction, which plain data doesn't need")

    def _collect(self, instruction: str, items: list[Any]) -> None:
        if instruction == "TUPLE":
            self.stack.append(tuple(items))
        elif instruction == "FROZENSET":
            self.stack.append(frozenset(map(self._key, items)))
        elif instruction == "APPENDS" and isinstance(self.stack[-1], list | deque):
            self.stack[-1].extend(items)
        elif instruction == "ADDITEMS" and isinstance(self.stack[-1], set):
            self.stack[-1].update(map(self._key, items))
        elif instruction == "SETITEMS" and isinstance(self.stack[-1], dict):
            for key, value in zip(items[::2], items[1::2], strict=True):
                self.stack[-1][self._key(key)] = value
        else:
            raise damaged(f"its pickle adds items to a {type(self.stack[-1]).__name__}")

    def _find(self, module: Any, name: Any) -> Any:
        if not (isinstance(module, str) and isinstance(name, str)):
            raise damaged("its pickle has a name that is not text")
        try:
            return self._names[f"{module}.{name}"]
        except KeyError:
            raise BadFileError(
                f"it asks for {module[:80]}.{name[:80]}, and inbook runs no code from a file, whatever "
                "weights_only says. If it holds a whole model or another object, load it in PyTorch, and "
                "save the state_dict() or plain values"
            ) from None

    def _call(self, function: Any, arguments: Any) -> Any:
        if not (isinstance(function, Name) and function.call is not None and type(arguments) is tuple):
            raise damaged("its pickle calls something that is not a constructor")
        self._paid_for(arguments)
        if function.meaning in (set, frozenset) and arguments:
            return function.meaning(map(self._key, list.__iter__(arguments[0])))
        if function.meaning is OrderedDict and arguments:  # as Python 2 wrote it
            return OrderedDict((self._key(key), value) for key, value in list.__iter__(arguments[0]))
        return function.call(*arguments)

    def _spend(self, work: int) -> None:
        """A pickle can use one large value again and again, so its length alone doesn't bound the work."""
        self._allowance -= work
        if self._allowance < 0:
            raise BadFileError("it is oversized: its pickle unfolds to far more than its own size")

    def _paid_for(self, arguments: Any) -> Any:
        for each in (arguments, *(arguments if type(arguments) is tuple else ())):
            self._spend(len(each) if isinstance(each, (str, bytes, bytearray, dict, *_SEQUENCES)) else 1)
        return arguments

    def _key(self, key: Any, depth: int = 0) -> Any:
        """Check what is about to be hashed, which Python does with no limit on depth or time."""
        if isinstance(key, tuple | frozenset):
            if depth >= MAX_DEPTH:
                raise too_deep()
            self._spend(len(key))
            for part in key:
                self._key(part, depth + 1)
        elif isinstance(key, slice):
            raise damaged("its pickle has a slice for a key")
        return key


def _check_result(value: Any) -> None:
    seen: set[int] = set()
    level = [value]
    for _ in range(MAX_DEPTH + 1):
        below: list[Any] = []
        for each in level:
            if isinstance(each, Placeholder):
                raise BadFileError(f"it holds {each}, which is not plain data")
            if isinstance(each, (dict, *_SEQUENCES, *NAMESPACES)) and id(each) not in seen:
                seen.add(id(each))
                parts: Any = vars(each) if isinstance(each, NAMESPACES) else each
                below += (*parts, *parts.values()) if isinstance(parts, dict) else parts
        if not (level := below):
            return
    raise too_deep()
