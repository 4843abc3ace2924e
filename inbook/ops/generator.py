"""The state of the random numbers."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from inbook.backend.library import ffi
from inbook.core import dtypes
from inbook.core.apply import apply, apply_all
from inbook.core.array import new_array
from inbook.core.devices import device, device_of, wants_gpu
from inbook.core.layout import Layout, contiguous, walk
from inbook.core.op import Call, Kind, Op
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase, made_here
from inbook.core.tracer import announce_escape
from inbook.ops.copying import clone
from inbook.ops.exchange import item
from inbook.ops.in_place import apply_in_place, copy_

if TYPE_CHECKING:
    from inbook._tensor import Tensor

STATE_BYTES = 2520
_STATE = contiguous(dtypes.uint8, (STATE_BYTES,))
_ONE_INTEGER = contiguous(dtypes.int64, ())
_PYTORCH_DEFAULT_SEED = 67280421310721


class RandomOp(NamedTuple):
    """The records of an op that draws a tensor of a given layout."""

    on_cpu: Op  # advances a generator's state
    on_gpu: Op  # expands a key that was drawn from it


def random_op(name: str, parameters: str, infer: Callable[..., Call]) -> RandomOp:
    return RandomOp(
        Op(name, Kind.CREATION, f"state {parameters}", "layout", infer=infer, writes=lambda at: at == 0),
        Op(name, Kind.CREATION, f"key# {parameters}", "layout", infer=infer),
    )


def fill_call(kernel: str, *layouts: Layout) -> Call:
    """Numbers are drawn in the memory order that PyTorch's tensor would have."""
    out = layouts[-1].reported.like()
    return Call(kernel, [out], layouts=[*layouts[:-1], walk(out, order=out.order)])


SEED = Op(
    "seed",
    Kind.UPDATE,
    "state seed#",
    infer=lambda *_: Call("seed", []),
    outputs="",
    writes=lambda place: place == 0,
)
RANDOM_INTEGERS = random_op(
    "random_integers", "lowest# highest#", lambda *layouts: fill_call("random_integers", *layouts)
)


def _drawn(op: Op, inputs: tuple[Any, ...], layout: Layout, target: Tensor | None) -> Tensor:
    return apply(op, inputs, (layout,)) if target is None else apply_in_place(op, target, inputs, (layout,))


class Generator:
    """A stream of random numbers: the same as PyTorch's CPU generator gives for the same seed.

    A draw on the GPU takes one key from the stream, and expands it there into numbers that are not PyTorch's.
    So any generator serves either device.
    """

    def __init__(self, device: str | device = "cpu") -> None:
        self.device = device_of(wants_gpu(device, False))
        self._lock = threading.Lock()
        self._first_seed = _PYTORCH_DEFAULT_SEED
        self._state: Tensor | None = None

    def _ready_state(self) -> Tensor:
        # The default generator is made while inbook is imported, before there is a Tensor class.
        if self._state is None:
            self.manual_seed(self._first_seed)
        assert self._state is not None
        return self._state

    def manual_seed(self, seed: int) -> Self:
        """Start the stream again from a seed."""
        seed = int(seed)
        if not -(2**63) <= seed < 2**64:
            raise ValueError(f"a seed must fit in 64 bits, got {seed}")
        state = made_here(new_array(_STATE), "manual_seed")
        apply_all(SEED, (state, (seed + 2**63) % 2**64 - 2**63))
        self._state = state
        return self

    def seed(self) -> int:
        """Start the stream from an unpredictable seed, and return that seed."""
        return self.manual_seed(int.from_bytes(os.urandom(8))).initial_seed()

    def initial_seed(self) -> int:
        """Return the seed that the stream started from."""
        announce_escape("reads a generator's seed")
        return int(ffi.cast("uint64_t *", self._ready_state()._array.pointer)[0])

    def get_state(self) -> Tensor:
        """Return the stream's position, as a tensor of bytes."""
        with self._lock:
            return clone(self._ready_state())

    def set_state(self, new_state: Tensor) -> Self:
        """Go back to a position that `get_state` gave."""
        layout = new_state._array.layout if isinstance(new_state, TensorBase) else None
        if layout is None or (layout.dtype, layout.shape) != (_STATE.dtype, _STATE.shape):
            raise RuntimeError(
                f"expected a state from inbook's get_state(): a uint8 tensor of {STATE_BYTES} bytes"
            )
        with self._lock:
            copy_(self._ready_state(), new_state)
        return self

    def draw(
        self, op: RandomOp, parameters: tuple[float, ...], layout: Layout, target: Tensor | None = None
    ) -> Tensor:
        if layout.on_gpu:
            return _drawn(op.on_gpu, (self.draw_key(), *parameters), layout, target)
        with self._lock:
            return _drawn(op.on_cpu, (self._ready_state(), *parameters), layout, target)

    def draw_key(self) -> Tensor | int:
        """64 random bits, to start a parallel stream. They stay a tensor where a replay must draw others."""
        key = self.draw(RANDOM_INTEGERS, (-(2**63), 2**63 - 1), _ONE_INTEGER)
        return int(item(key)) if current.state.tracer is None else key

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), () if self.device.type == "cpu" else ("cuda",), self.get_state()

    __setstate__ = set_state


default_generator = Generator()
default_generator._first_seed = int.from_bytes(os.urandom(8))
# A fork copies a held lock, but not the thread that would release it.
os.register_at_fork(after_in_child=lambda: setattr(default_generator, "_lock", threading.Lock()))


def manual_seed(seed: int) -> Generator:
    """Seed the default generator, so that a run can be repeated."""
    return default_generator.manual_seed(seed)


def seed() -> int:
    """Seed the default generator unpredictably, and return the seed."""
    return default_generator.seed()


def initial_seed() -> int:
    """Return the default generator's seed."""
    return default_generator.initial_seed()


def get_rng_state() -> Tensor:
    """Return the default generator's position."""
    return default_generator.get_state()


def set_rng_state(new_state: Tensor) -> None:
    """Put the default generator back to a position that `get_rng_state` gave."""
    default_generator.set_state(new_state)
