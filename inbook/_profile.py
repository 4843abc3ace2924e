"""`profile`: a tracer that times each kernel, and what its user does with the times."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Sequence
from pathlib import Path
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any, Self

from inbook.backend import gpu
from inbook.backend.library import KernelPlan, lib
from inbook.core.array import Array
from inbook.core.plan import Plan
from inbook.core.source import Source
from inbook.core.state import State, current
from inbook.core.tracer import Tracer, announce_escape
from inbook.graph.names import callers_variables
from inbook.profiling.chrome import chrome_trace
from inbook.profiling.report import GROUPINGS, Report, Row
from inbook.profiling.tallies import Launch, Live, Tallies
from inbook.profiling.text import calls_alone, timings

if TYPE_CHECKING:
    from inbook.widgets.profile.view import ProfileView

_PACKAGE = os.path.dirname(__file__) + os.sep
_BACKWARD = {os.path.join(_PACKAGE, "autograd", name) for name in ("engine.py", "entry_points.py")}
_VIEWS = tuple(_PACKAGE + name + os.sep for name in ("graph", "widgets"))
_DIAGNOSE = _PACKAGE + "diagnose" + os.sep
_WATCHER = _DIAGNOSE + "watcher.py"  # it is handed the user's own work to do


def _caller(frame: FrameType | None) -> tuple[str, Source]:
    """The phase and the user's line. Only the stack tells of hooks in backward, and of `watch`'s own work."""
    phase, source = "forward", None
    assert frame is not None
    innermost = frame.f_code, frame.f_lasti
    while frame:
        filename = frame.f_code.co_filename
        if not filename.startswith(_PACKAGE):
            source = source or (frame.f_code, frame.f_lasti)
        elif filename in _BACKWARD:
            phase = "backward"
        elif filename.startswith(_VIEWS) or (
            phase == "forward" and filename.startswith(_DIAGNOSE) and filename != _WATCHER
        ):
            return "other", innermost
        frame = frame.f_back
    return phase, source or innermost


def _live() -> Live:
    runtime = gpu.machine.started
    return Live(lib.ib_live_bytes(), runtime.pool.used_bytes() if runtime else 0)


class _Timer(Tracer):
    """Its clock starts at 0, and stands still while it keeps its own books."""

    def __init__(self, state: State) -> None:
        self.state, self.tallies = state, Tallies(_live())
        # While a step is being compiled, every call is followed, so the adding up waits until it is over.
        self._waiting: list[tuple[Any, ...]] = []
        self._zero: int = lib.ib_clock()

    def launch(
        self, kernel: KernelPlan, inputs: Sequence[Any], outputs: Sequence[Array], plan: Plan | None
    ) -> int:
        state, function, clock = self.state, kernel.function, lib.ib_clock
        if not function:
            return 0
        arguments = state.context, kernel.pointer, [array.pointer for array in (*inputs, *outputs)]
        # A GPU's kernel returns once it is queued, so the queue is emptied on both sides of it.
        runtime = gpu.machine.started if isinstance(kernel, gpu.GpuKernel) else None
        if runtime:
            runtime.wait()
        start = clock()
        status: int = function(*arguments)
        if runtime:
            runtime.wait()
        end = clock()
        phase, source = _caller(sys._getframe(1))
        layouts = [array.layout for array in inputs], [array.layout for array in outputs]
        is_in_place = bool(outputs and outputs[0].storage.version)
        where = phase, state.scope, state.source or source
        figures = start - self._zero, end - self._zero, _live()
        self._waiting.append((plan, *layouts, is_in_place, state.grad_enabled, *where, *figures))
        if state.tracer is self:
            self._add_up()
        self._zero += clock() - end
        return status

    def _add_up(self) -> None:
        waiting, self._waiting = self._waiting, []
        for fields in waiting:
            self.tallies.add_launch(Launch(*fields))

    def on_step(self, optimizer: Any) -> None:
        self.tallies.expect_update()

    def on_replay(self, instructions: Sequence[Any], times: Sequence[int]) -> None:
        start = lib.ib_clock()
        self._add_up()
        self.tallies.add_replay(instructions, [time - self._zero for time in times], _live())
        self._zero += lib.ib_clock() - start

    def report(self) -> Report:
        start = lib.ib_clock()
        self._add_up()
        self.tallies.settle()
        self.tallies.time = start - self._zero
        self.tallies.layers.take_names(callers_variables())
        report = Report(self.tallies)
        self._zero += lib.ib_clock() - start
        return report


class Profile:
    """What `profile` returns. Use it once, in a `with` statement. It holds no tensors.

    In a notebook it shows as a view, and `print` gives its tables.
    """

    def __init__(self) -> None:
        self._timer: _Timer | None = None
        self._outer: Tracer | None = None
        self._finished: Report | None = None
        self._view: ProfileView | None = None

    def __enter__(self) -> Self:
        state = current.state
        if self._timer or self._finished:
            raise RuntimeError("profile: this one has been used; call profile() again for another")
        if isinstance(state.tracer, _Timer):
            raise RuntimeError("profile: this thread is being profiled already, and profiles don't nest")
        announce_escape("profiles itself; put profile() around the compiled function")
        gpu.machine.wait()  # for work from before the block
        self._outer, self._timer = state.tracer, _Timer(state)
        state.tracer = self._timer
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        timer, self._timer = self._timer, None
        assert timer is not None
        timer.state.tracer, self._outer = self._outer, None
        self._finished = timer.report()

    def _report(self) -> Report:
        if report := self._timer.report() if self._timer else self._finished:
            return report
        raise RuntimeError("profile: nothing has been profiled; write `with inbook.profile() as p:`")

    @property
    def seconds(self) -> float:
        """The time that the block took, less the profiler's own."""
        return self._report().time / 1e9

    @property
    def peak_bytes(self) -> int:
        """The most memory that the process's tensors held during any kernel; the GPU's, if that was used."""
        return self._report().peak

    def table(self, by: str = "op") -> dict[str, list[Any]]:
        """Columns for `pandas.DataFrame`, by "op", "shape", "layer" or "line", with NaN for gaps.

        There is a row for each name and phase, and one for Python, the slowest first.
        """
        if not isinstance(by, str) or by not in GROUPINGS:
            raise ValueError(f"table: by must be one of {', '.join(map(repr, GROUPINGS))}, got {by!r}")
        rows = [(*row.names, *row[1:]) for row in self._report().rows(by)]
        columns = zip((*GROUPINGS[by], *Row._fields[1:]), zip(*rows, strict=True), strict=True)
        return {name: list(column) for name, column in columns}

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write the kernel calls, under their layers and phases, to a JSON file that Perfetto opens."""
        Path(path).write_text(json.dumps(chrome_trace(self._report()), separators=(",", ":")), "ascii")

    def show(self) -> ProfileView:
        """Return the view, whose `selection` follows the user's clicks."""
        from inbook.widgets.profile.view import ProfileView

        view = self._view or ProfileView(self._report())
        if self._finished:
            self._view = view
        return view

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the view to a .png, an .svg or an .html page, or the Chrome trace to a .json file."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".png", ".svg", ".html", ".json"):
            raise ValueError(
                f"save: the file's name must end in .png, .svg, .html or .json, got {os.fspath(path)!r}"
            )
        self.export_chrome_trace(path) if suffix == ".json" else self.show().save(path)

    def _repr_mimebundle_(self, **kwargs: Any) -> tuple[dict[str, Any], dict[str, Any]] | None:
        return self.show()._repr_mimebundle_(**kwargs) if self._timer or self._finished else None

    def __str__(self) -> str:
        return timings(self._report()) if self._timer or self._finished else repr(self)

    def __repr__(self) -> str:
        return calls_alone(self._report()) if self._timer or self._finished else "<profile, not yet started>"


def profile() -> Profile:
    """Time every kernel that this thread runs in a `with` block, eagerly or in a compiled step.

    Afterwards the profile gives time, GFLOP/s and memory by op, layer and source line: as a view in a
    notebook, as text from `print`, as columns from `table`, and as a Chrome trace.
    """
    return Profile()
