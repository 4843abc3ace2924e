"""Follows the user's code through one call, an instruction at a time, and tells the world what it reads."""

from __future__ import annotations

import gc
import itertools
import sys
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from inbook.compiler import natures
from inbook.compiler.bytecode import Path, Step, paths_in
from inbook.compiler.world import UNKNOWN, World
from inbook.core.errors import explained, warn
from inbook.core.source import Source
from inbook.ops import generator

# These call into the notebook's shell, whose state is no part of the step.
_WORDERS = (explained.__code__, warn.__code__)


class Reader:
    def __init__(self, world: World, source: Source) -> None:
        self.world = world
        self.source = source  # of the user's latest instruction
        self.has_imported = False  # which happens once, and hides what else the step does
        self.stored = {"training"}  # the names that the step has assigned to, and the one that inbook may
        self._is_reading = self._is_wording = False

    def run(self, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        # The collector would run strangers' finalisers in the middle of the step.
        outer, was_collecting, self._is_reading = sys.gettrace(), gc.isenabled(), True
        sys._getframe().f_trace_opcodes = True  # Python 3.12 wants to know before settrace
        try:
            gc.disable()
            sys.settrace(self._on_call)
            result = function(*args, **kwargs)
            if self._is_reading and sys.gettrace() != self._on_call:
                self.world.keeper.refuse("was interrupted or debugged while it was being recorded")
            return result
        finally:
            sys.settrace(outer)
            self._is_reading = False
            if was_collecting:
                gc.enable()

    def stop(self) -> None:
        if self._is_reading:
            self._is_reading = False
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Any:
        code, filename = frame.f_code, frame.f_code.co_filename
        if self._is_wording:
            return None
        if code in _WORDERS or natures.drives_the_gpu(filename):
            self._is_wording, frame.f_trace_lines = True, False
            return self._on_worded
        if natures.is_impure_file(filename):
            self.world.keeper.refuse(f"calls {code.co_name}, which a replay can't do")
        elif filename == generator.__file__:
            self.world.know(generator.default_generator, "the random generator")
            self.world.escape(generator.default_generator)
        elif code.co_name == "_find_and_load":
            self.has_imported = True
            self.stop()
        elif self._is_followed(frame):
            self.world.attempt(self.world.run_code, code)
            frame.f_trace = self._on_instruction  # Python 3.12 wants this first
            frame.f_trace_opcodes, frame.f_trace_lines = True, False
            return self._on_instruction
        return None

    def _on_worded(self, frame: FrameType, event: str, _: object) -> Any:
        self._is_wording = event != "return"
        return self._on_worded

    def _is_followed(self, frame: FrameType) -> bool:
        filename, caller = frame.f_code.co_filename, frame.f_back
        if natures.is_inbooks_file(filename) or natures.is_callback_file(filename):
            return False
        return not natures.is_librarys(frame) or bool(caller and caller.f_trace == self._on_instruction)

    def _on_instruction(self, frame: FrameType, event: str, _: object) -> Any:
        if not self._is_reading:  # a generator that outlives the step
            return None
        if event == "opcode":
            if not natures.is_librarys(frame):
                self.source = frame.f_code, frame.f_lasti
            if path := paths_in(frame.f_code).get(frame.f_lasti):
                self.world.attempt(self._read, frame, path)
        return self._on_instruction

    def _read(self, frame: FrameType, path: Path) -> None:
        world, name = self.world, path.name
        world.last_slot = None
        if path.is_stored:
            self.stored.add(path.steps[-1].key if path.steps else name)
        if path.root == "attribute":
            world.use_name(name)
        elif path.root == "pattern":
            world.use_all_names()
        elif path.root == "import":
            packages = itertools.accumulate(
                (frame.f_globals.get("__package__") or "").split("."), "{}.{}".format
            )
            relative = (f"{package}.{name}".rstrip(".") for package in packages)
            for module in map(sys.modules.get, (name, name.partition(".")[0], *relative)):
                world.know(module, name)
                world.escape(module)
        elif path.root == "global":
            value = world.slot("item", frame.f_globals, name, name)
            if name not in frame.f_globals and name in frame.f_builtins and not path.is_stored:
                world.know(value := frame.f_builtins[name], name)
            self._follow(value, path)
        else:
            if path.root == "free":
                world.use_free_variable(name)
            self._follow(frame.f_locals.get(name), path)

    def _follow(self, value: Any, path: Path) -> None:
        world, steps = self.world, list[Step](path.steps)
        while steps and world.is_known(value):
            if path.is_stored and len(steps) == 1:
                world.escape(value)  # to its __setattr__
            is_attribute, key = steps[0]
            found = world.attribute(value, key) if is_attribute else world.item(value, key)
            if found is UNKNOWN:
                break
            value = found
            del steps[0]
        if path.is_stored and not steps:
            if world.last_slot:
                world.last_slot.source = self.source  # the line to blame is the one that writes
            return
        world.escape(value)
        for is_attribute, key in steps:
            if is_attribute:
                world.use_name(key)
