"""`DistributedDataParallel`."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any, NoReturn

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import is_grad_enabled
from inbook.core.state import current
from inbook.distributed import replicas
from inbook.distributed.averaging import Averaging
from inbook.distributed.collectives import exchange
from inbook.distributed.reducer import Reducer
from inbook.distributed.strategies import Strategy
from inbook.distributed.world import the_world
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import Device
from inbook.nn.parameter import is_lazy
from inbook.nn.utils.rnn import PackedSequence
from inbook.ops.callbacks import call_back


def on_gpu(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(on_gpu, value))
    if type(value) is dict:
        return {key: on_gpu(each) for key, each in value.items()}
    return value.cuda() if isinstance(value, Tensor | PackedSequence) else value


def _batch_size(value: Any, dim: int) -> int | None:
    if isinstance(value, PackedSequence):
        return int(value.batch_sizes[0])
    if isinstance(value, Tensor):
        return value.shape[dim] if value.ndim else None
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list | tuple) else ()
    return next((size for each in parts if (size := _batch_size(each, dim)) is not None), None)


class DistributedDataParallel(Module):
    """Gives every rank rank 0's `module`, and averages its gradients over the ranks during backward.

    Args:
        strategy: One of `inbook.distributed`'s ways to send less, such as `HalfPrecision()`.
        weigh_batches: Count each rank by the size of its batch along `dim`, where these may differ.
        broadcast_buffers: Also give every rank rank 0's buffers, at each backward pass.
        bucket_cap_mb: The size of one message; 25 by default.

    Unused parameters are always found, so `find_unused_parameters` and the other hints change nothing.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[Device | int] | None = None,
        output_device: Device | int | None = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        *,
        process_group: None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        strategy: Strategy | None = None,
        weigh_batches: bool = False,
    ) -> None:
        super().__init__()
        world = the_world("DistributedDataParallel", process_group)
        self.add_module("module", module)
        tensors = [*module.parameters(), *module.buffers()]
        if any(map(is_lazy, tensors)):
            raise RuntimeError("DistributedDataParallel: the model has lazy layers; call it once first")
        if not isinstance(strategy, Strategy | None):
            raise TypeError(
                f"DistributedDataParallel: expected a strategy such as HalfPrecision(), got {strategy!r}"
            )
        if bucket_cap_mb is not None and not bucket_cap_mb > 0:
            raise ValueError(f"DistributedDataParallel: bucket_cap_mb must be positive, got {bucket_cap_mb}")
        if (device_ids or output_device is not None) and not any(each.is_cuda for each in tensors):
            raise ValueError("DistributedDataParallel: device_ids and output_device are for a model on a GPU")
        self.device_ids, self.dim, self.require_backward_grad_sync = list(device_ids or ()), dim, True
        self._averaging = Averaging(world, module, strategy or Strategy(), weigh_batches)
        self._reducer = Reducer(self._averaging, (bucket_cap_mb or 25) * 2**20, broadcast_buffers)
        form = zlib.crc32(repr([(tuple(x.shape), x.dtype, x.is_cuda) for x in tensors]).encode())
        doing = f"wraps a model of {sum(x.numel() for x in tensors):,} elements, with the shapes {form:08x}"
        exchange(world, doing, partial(replicas.copy_from, world, 0, tensors))

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        averaging = self._averaging
        if self.device_ids:
            inputs, kwargs = on_gpu((inputs, kwargs))
        if averaging.world.size > 1 and is_grad_enabled() and not current.state.before_write:
            examples = _batch_size((inputs, kwargs), self.dim) if averaging.weighs_batches else 0
            if examples is None:
                raise TypeError("DistributedDataParallel: weigh_batches needs a tensor among the inputs")
            call_back(partial(averaging.arm, self.require_backward_grad_sync, examples))
        return self.module(*inputs, **kwargs)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Gradients of forward passes inside only add up on each rank. The next outside averages all."""
        before, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = before

    @contextmanager
    def join(
        self, divide_by_initial_world_size: bool = True, enable: bool = True, *, states: Iterable[Any] = ()
    ) -> Iterator[None]:
        """Let some ranks have fewer batches than others in the loop inside.

        At the end all get the model of one that took every step, and its `states`: optimisers and schedulers.
        """
        averaging, states = self._averaging, list(states)
        world = averaging.world
        if not enable or world.size == 1:
            yield
            return

        def catch_up() -> None:
            replicas.copy_from(world, averaging.source, (*self.parameters(), *self.buffers()))
            for each in states:
                state = world.share(each.state_dict(), averaging.source)
                each.load_state_dict(state) if world.rank != averaging.source else None

        try:
            averaging.is_joining, averaging.divides_by_all = True, divide_by_initial_world_size
            yield
            call_back(self._reducer.shadow)
        finally:
            averaging.is_joining, averaging.divides_by_all = False, True
        exchange(world, f"leaves join, with {len(states)} states", catch_up)

    def average_weights(self) -> None:
        """Give every rank the mean of their weights, as a run with `PartialUpdates` needs at its end."""
        world = self._averaging.world
        exchange(world, "averages its weights", partial(replicas.average, world, list(self.parameters())))

    def __reduce_ex__(self, protocol: Any) -> NoReturn:
        raise TypeError("a DistributedDataParallel belongs to its process group; copy or pickle its .module")
