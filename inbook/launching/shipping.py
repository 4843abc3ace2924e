"""Sends a notebook's function to the ranks, and brings its result back."""

from __future__ import annotations

import io
import linecache
import marshal
import pickle
import sys
from types import CodeType, FunctionType
from typing import Any

import cloudpickle

from inbook._run import Run
from inbook.nn.parallel import DistributedDataParallel

Sources = dict[str, list[str]]


class _Outward(cloudpickle.Pickler):  # type: ignore[misc]
    """It notes the notebook's own classes and functions, and names their code by its cells."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.own: list[Any] = []
        self.sources: Sources = {}
        self._shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None

    def _by_cell(self, code: CodeType) -> CodeType:
        cell = self._shell and self._shell.compile.format_code_name(code.co_filename)
        name = " ".join(cell) if cell else code.co_filename
        lines = linecache.getlines(code.co_filename)
        while self.sources.setdefault(name, lines) != lines:  # nbval runs every cell under one number
            name += "'"
        inner = tuple(self._by_cell(each) if isinstance(each, CodeType) else each for each in code.co_consts)
        return code.replace(co_filename=name, co_consts=inner)

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(self._by_cell(value)),)
        reduced = super().reducer_override(value)
        if isinstance(value, type | FunctionType) and reduced is not NotImplemented:
            self.own.append(value)
        return reduced


def pack(job: Any) -> tuple[bytes, list[Any]]:
    """Also returns what was sent by value, so that a result can be made of the notebook's own classes."""
    pickler = _Outward(file := io.BytesIO())
    pickler.dump(job)
    pickler.dump((own := pickler.own.copy(), pickler.sources))
    return file.getvalue(), own


def unpack(packed: bytes) -> tuple[Any, list[Any]]:
    unpickler = pickle.Unpickler(io.BytesIO(packed))
    job, (own, sources) = unpickler.load(), unpickler.load()
    linecache.cache.update({name: (0, None, lines, name) for name, lines in sources.items()})
    return job, own


def _same(value: Any) -> Any:
    return value


class _Homeward(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, own: list[Any], runs: list[Any]) -> None:
        super().__init__(file)
        self._known = {id(each): ("own", place) for place, each in enumerate(own)}
        self._runs = {id(record): ("run", place) for place, record in enumerate(runs)}

    def persistent_id(self, value: Any) -> Any:
        return self._runs.get(id(value._record)) if isinstance(value, Run) else self._known.get(id(value))

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, DistributedDataParallel):
            return _same, (value.module,)
        if isinstance(value, Run):
            return Run, (value._record,)
        return super().reducer_override(value)


def pack_result(result: Any, own: list[Any], records: list[Any]) -> bytes:
    """A wrapper gives way to its model, and a run that was relayed to the notebook's one of all the ranks."""
    try:
        _Homeward(file := io.BytesIO(), own, records).dump(result)
    except (TypeError, pickle.PicklingError) as error:
        raise TypeError(
            f"launch: the function finished, but its result can't be sent back: {error}"
        ) from None
    return file.getvalue()


def unpack_result(packed: bytes, own: list[Any], runs: list[Run]) -> Any:
    class Unpickler(pickle.Unpickler):
        def persistent_load(self, place: Any) -> Any:
            return {"own": own, "run": runs}[place[0]][place[1]]

    return Unpickler(io.BytesIO(packed)).load()
