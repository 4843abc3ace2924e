"""What detectors read: the run's record, and the facts that were gathered beside it."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np

from inbook.diagnose.record import Curve, Place, Record, Sample
from inbook.distributed.world import Drift
from inbook.graph.statistics import Statistics
from inbook.graph.structure import Vertex

SEQUENCE_LAYERS = ("RNN", "LSTM", "GRU", "MultiheadAttention")


class Site(NamedTuple):
    """Where an op ran."""

    called: Place
    layer: str = ""  # the innermost module
    kind: str = ""
    built: Place | None = None  # of that module, if it is one of inbook's own
    is_listed: bool = False  # a container such as Sequential called it, so no line of the user's did

    @property
    def place(self) -> Place:
        """The line that put the op into the model."""
        return self.built if self.built and self.is_listed else self.called

    @property
    def setting(self) -> Place:
        """The line that chose its arguments."""
        return self.built or self.called


@dataclass(eq=False, repr=False, slots=True)
class Traced(Vertex):
    """A vertex, with what detectors need beyond what a view shows."""

    name: str = ""  # of the op
    site: Any = None  # a Site; None for a constant
    settings: dict[str, Any] = field(default_factory=dict)  # the op's attributes
    is_tracked: bool = False  # it requires a gradient
    is_learned: bool = False  # it depends on a parameter
    has_data: bool = False  # it depends on a tensor that is neither a parameter nor a buffer
    parameter: ParameterFacts | None = None  # the one that it is, or is computed from alone

    @property
    def shape(self) -> tuple[int, ...]:
        return self.outputs[0].shape

    @property
    def data(self) -> Statistics | None:
        return self.outputs[0].data


class LossUse(NamedTuple):
    """One call of a loss function, with exact figures of its operands."""

    function: str
    place: Place
    input: int  # vertices
    target: int | None
    input_figures: Statistics
    target_figures: Statistics
    input_shape: tuple[int, ...]
    target_shape: tuple[int, ...]
    per_example: float | None = None  # a cross-entropy's plain mean, whatever its weights and reduction
    classes: int = 0


class Dependence(NamedTuple):
    """A probe changed part of the input, and outputs moved that should not have."""

    vertex: int  # the op that let it through
    is_certain: bool
    shape: tuple[int, ...]  # of the input


@dataclass(eq=False, repr=False)
class Study(Sample):
    """A sample, and what was found out from it."""

    number: int = 0  # its place among the samples
    examples: int = 0  # in the batch, going by the largest of the layers' outputs
    weight_sizes: dict[str, float] = field(default_factory=dict)  # by layer: their root mean square
    losses: list[LossUse] = field(default_factory=list)
    calls: list[CallFacts] = field(default_factory=list)  # those that led to the loss
    updated: set[str] | None = None  # the parameters that an update changed next; None until one did
    fired: dict[str, tuple[np.ndarray, int]] = field(
        default_factory=dict
    )  # by layer: units, and of how many rows
    nonlinearities: dict[str, int] = field(default_factory=dict)  # by layer: its vertex
    alike: list[ParameterFacts] = field(default_factory=list)  # weights whose rows are all equal
    mixing: Dependence | None = None
    leak: Dependence | None = None
    spoilers: list[tuple[int, int]] | None = None  # ops that sent a gradient that is not finite, and where to

    @property
    def vertices(self) -> list[Traced]:
        return self.graph.vertices if self.graph else []  # type: ignore[return-value]


class Blockage(NamedTuple):
    """Why a parameter that is used gets no gradient."""

    # An op's name, or "detach", "no_grad", "no_history", "integer", "numpy", "read".
    # Where it feeds no loss: "discarded" or "returned".
    reason: str
    place: Place
    is_target: bool = False  # what got through is a loss's target
    node: tuple[int, int] | None = None


@dataclass(eq=False, repr=False)
class ParameterFacts:
    """One tensor that learns, or might."""

    name: str
    layer: str
    kind: str  # of the layer
    model: str  # the outermost module that holds it, if one does
    shape: tuple[int, ...]
    built: Place
    birth: int  # in the order of autograd's nodes
    # "registered" in a model, "unregistered" in a plain list or attribute, or "loose" in no module.
    home: Literal["registered", "unregistered", "loose"]
    is_watched: bool
    is_bare: bool  # in none of inbook's layers, so it may be used as in `x @ W`
    is_input: bool  # a plain tensor that is not watched
    was_frozen: bool
    is_optional: bool = False  # in a ModuleDict
    is_fresh: bool = True  # neither trained nor loaded before the run
    is_evaluating: bool = False  # its layer was in eval mode
    initialised: Place | None = None  # by a line of the user's own
    optimizers: list[OptimizerFacts] = field(default_factory=list)
    is_used: bool = False
    wants_gradient: bool = False  # it required one at every sample
    gradients: int = 0  # audited backward passes that reached it
    has_nonzero_gradient: bool = False
    is_penalised: bool = False  # a penalty on its size is all that gives it a gradient
    is_written: bool = False
    is_copied_to: bool = False  # written to with no gradient, as a target network is
    is_cleared_by_optimizer: bool = False
    updated_at: Place | None = None  # by hand
    piled_up: int = 0  # updates from a gradient that held what an earlier one had used
    piled_at: Place | None = None
    blockage: Blockage | None = None
    node: tuple[int, int] | None = None


@dataclass(eq=False, repr=False)
class OptimizerFacts:
    """The optimisers that are made on one line and stepped on another."""

    kind: str
    built: Place
    stepped: Place
    birth: int  # in the order of autograd's nodes
    rate: Curve
    parameters: list[ParameterFacts] = field(default_factory=list)
    last_rate: float = 0.0
    steps: int = 0
    audited_steps: int = 0
    idle_steps: int = 0  # those after a backward() that reached none of its parameters
    empty_steps: int = 0  # those whose gradients had all been cleared
    cleared_at: Place | None = None


@dataclass(eq=False, repr=False)
class PassFacts:
    """A line that calls backward(). What became of its gradients is counted while the ledger audits."""

    curve: str
    place: Place
    count: int = 0
    shared_steps: int = 0  # steps in which another line had called it already
    is_in_closure: bool = False  # of a step, which may try many points and keep one
    applied: int = 0
    discarded: int = 0
    cleared_at: Place | None = None
    reaches_input: bool = False  # a tensor that is no parameter got a gradient
    kept_graphs: int = 0  # the most of earlier steps' that were alive at once
    kept_at: Place | None = None
    kept_by: str = ""  # "sum", "list" or "history"


@dataclass(eq=False, repr=False)
class CallFacts:
    """The calls of one model from one line, in one mode."""

    model: str
    place: Place
    is_training: bool
    has_gradient: bool
    step: int
    sleepers: list[str]  # its dropout, and batch norm that isn't frozen, in eval mode
    parameters: set[str]
    examined: int = 0
    count: int = 0
    feeds_loss: bool = False
    was_idle: bool = False  # one of them fed no loss
    random_op: tuple[str, Site] | None = None  # the first dropout or batch norm that ran as in training
    is_deliberate: bool = False  # that layer was put in train mode on its own
    is_compared: bool = False  # with labels
    is_read: bool = False
    is_classified: bool = False  # the best class was taken for many examples
    is_repeated: bool = False  # on the same input, with no training between
    is_training_batch: bool = False
    summed_at: Place | None = None  # where its results, with their graphs, were added up and never used
    reads_instead: Place | None = None  # where it took another tensor in place of its argument
    has_branches: bool = False  # its forward read a tensor's values, or was given something else


@dataclass(eq=False, repr=False)
class Evidence(Record):
    """The record, with the facts that only inbook's own detectors read."""

    parameters: list[ParameterFacts] = field(default_factory=list)
    steppers: list[OptimizerFacts] = field(default_factory=list)
    passes: list[PassFacts] = field(default_factory=list)
    calls: list[CallFacts] = field(default_factory=list)
    gradients_are_read: bool = False
    gradients_are_set: bool = False
    has_late_backward: bool = False  # on a graph that was made before the backward() before it
    drift: list[Drift] = field(default_factory=list)  # of the ranks' models

    @property
    def studies(self) -> list[Study]:
        return self.samples  # type: ignore[return-value]

    @property
    def is_over(self) -> bool:
        """Whether what has not happened yet can be taken never to happen."""
        return self.state == "finished" or self.steps > 256

    @property
    def is_game(self) -> bool:
        """Whether several losses take turns, as a GAN's do, so that one of them may well rise."""
        return any(each.shared_steps > 1 for each in self.passes)

    def studies_of(self, curve: str) -> list[Study]:
        return [study for study in self.studies if study.curve == curve]

    def structures(self) -> list[Study]:
        """The first study of each loss and each set of calls, for faults that show in the graph's form."""
        found: dict[object, Study] = {}
        for study in self.studies:
            found.setdefault((study.curve, *study.calls), study)
        return [study for study in found.values() if study.graph]
