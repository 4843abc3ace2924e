"""What a watched run leaves behind, as plain data with no tensors. Views read it, and it can be saved."""

from __future__ import annotations

import operator
import re
from array import array
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from inbook.graph.statistics import Statistics
from inbook.graph.structure import Graph

MOST_POINTS = 1 << 16  # of a curve


class Place(NamedTuple):
    """A line of the user's program."""

    filename: str
    lineno: int
    where: str  # "Cell In[3], line 2", or "train.py, line 8"
    text: str


@dataclass(frozen=True)
class Finding:
    """Something that is wrong with a run: a "warning", or a "note" where it may well be meant."""

    code: str
    message: str  # the evidence
    fix: str = ""
    severity: Literal["warning", "note"] = "warning"
    place: Place | None = None
    layer: str = ""
    step: int = 0  # from which it shows
    node: tuple[int, int] | None = None  # a sample's number, and a vertex of its graph

    def __post_init__(self) -> None:
        if self.severity not in ("warning", "note"):
            raise ValueError(f"Finding: severity must be 'warning' or 'note', got {self.severity!r}")
        for name, kind in (("code", str), ("message", str), ("fix", str), ("layer", str)):
            if not isinstance(value := getattr(self, name), kind):
                raise TypeError(f"Finding: {name} must be a {kind.__name__}, got {type(value).__name__}")
        object.__setattr__(
            self, "step", operator.index(self.step)
        )  # NumPy's integers can't be saved as they are
        if not isinstance(self.place, Place | None):
            raise TypeError("Finding: place must be None, or a Place such as a layer's or a sample's")

    @property
    def filename(self) -> str | None:
        """The file of the user's line, if there is one."""
        return self.place and self.place.filename

    @property
    def lineno(self) -> int | None:
        """The number of the user's line, if there is one."""
        return self.place and self.place.lineno

    def describe(self, with_evidence: bool = True) -> str:
        """Return it as text. Without the evidence it has no measured numbers, so it is the same anywhere."""
        where = self.place.where if self.place else ""
        if not with_evidence:  # a cell's number changes each time that it is run
            where = re.sub(r"^Cell In\[\d*\], ", "", where)
        lines = [
            f"{self.severity}: {self.code}" + f" in {self.layer}" * bool(self.layer),
            self.message * with_evidence,
            self.place and f"at {where}: {self.place.text}".rstrip(": "),
            self.fix and f"fix: {self.fix}",
        ]
        return "\n  ".join(filter(None, lines))

    def __str__(self) -> str:
        return self.describe()


class Curve:
    """Numbers over the steps. Past 65,536 of them, each point is the mean of `stride` numbers in a row."""

    def __init__(self, place: Place | None = None) -> None:
        self.place = place  # where its numbers come from
        self.steps, self.values = array("q"), array("d")
        self.stride = 1
        self._pooled = 1  # numbers in the last point

    def _add(self, step: int, value: float) -> None:
        values = self.values
        if self._pooled < self.stride:
            self._pooled += 1
            values[-1] += (value - values[-1]) / self._pooled
            return
        if len(values) == MOST_POINTS:
            self.steps, self.stride = self.steps[::2], 2 * self.stride
            values = self.values = array("d", map(lambda a, b: (a + b) / 2, values[::2], values[1::2]))
        self._pooled = 1
        self.steps.append(step)
        values.append(value)


@dataclass
class LayerFigures:
    """A layer that has parameters, at one sampled step. A figure that doesn't apply is None."""

    name: str  # "features.0"
    kind: str  # "Conv2d"
    place: Place | None  # where it was made
    vertex: int  # its last op, in the sample's graph
    gradient: float | None = None  # the root mean square of its weights' gradient
    update_ratio: float | None = None  # the size of the next update, over that of the weights
    nonlinearity: str = ""  # the one that follows it: "relu"
    activation: Statistics | None = None  # of its output, after that nonlinearity
    dead: float | None = None  # the share of its rectified units that no example of the batch fired
    saturated: float | None = None  # the share of its tanh's or sigmoid's outputs that are on a flat end


@dataclass
class Sample:
    """One backward pass that was looked at closely."""

    step: int
    curve: str  # the name of its loss
    loss: float
    place: Place  # of the call to backward()
    layers: list[LayerFigures]  # in the order of the forward pass
    graph: Graph | None  # None once a long run has dropped it, to bound its memory


class RankFigures(NamedTuple):
    """One process's part in a run on several."""

    rank: int
    host: str
    steps: int
    compute_seconds: float
    communication_seconds: float  # sending, and waiting for the others
    bytes_sent: int


@dataclass
class Record:
    """It only grows while the run lasts, except that findings are replaced, and curves are thinned."""

    title: str  # "Net", or "generator, critic"
    optimizers: str = ""  # "Adam, lr 0.001"
    state: Literal["running", "finished", "interrupted", "failed"] = "running"
    steps: int = 0
    planned_steps: int | None = None
    epoch: tuple[int, int, int | None] | None = None  # a DataLoader's epoch and batch, from 1, and length
    seconds: float = 0.0
    losses: dict[str, Curve] = field(
        default_factory=dict
    )  # "loss", and "loss 2"... for other backward() lines
    metrics: dict[str, Curve] = field(default_factory=dict)  # what was logged
    rates: dict[str, Curve] = field(default_factory=dict)  # "lr", "lr 2"...; a point wherever one changed
    samples: list[Sample] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    ranks: list[RankFigures] = field(default_factory=list)  # none for a process that is alone

    def headline(self) -> str:
        """Such as "Net: 300 steps, 1 warning, 2 notes"."""
        counts = {"step": self.steps}
        for finding in self.findings:
            counts[finding.severity] = counts.get(finding.severity, 0) + 1
        parts = [f"{count:,} {noun}{'s' * (count != 1)}" for noun, count in counts.items()]
        if not self.findings:
            parts.append(
                "no findings" if self.steps or self.state == "running" else "no backward() in this thread"
            )
        parts += [self.state] * (self.state != "finished")
        return f"{self.title}: {', '.join(parts)}"

    def describe(self, with_evidence: bool) -> str:
        return "\n".join([self.headline(), *(each.describe(with_evidence) for each in self.findings)])
