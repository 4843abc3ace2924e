"""Exchanges that every rank calls, in the same order. A compiled step replays them."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import inbook
from inbook._tensor import Tensor
from inbook.core.errors import require_tensor
from inbook.core.tracer import announce_escape
from inbook.distributed.engine import ReduceOp
from inbook.distributed.world import Header, World, present, the_world
from inbook.ops.callbacks import call_back


class Finished:
    """What `async_op=True` returns. The exchange is over by then."""

    def wait(self) -> bool:
        """Return True."""
        return True

    def is_completed(self) -> bool:
        """Return True."""
        return True


def exchange(world: World, doing: str, work: Callable[..., object], *tensors: Tensor) -> None:
    """Run `work(*tensors)` once all the ranks have come to the same call."""

    def run(*tensors: Tensor) -> None:
        if present.world is not world:
            raise RuntimeError("the process group of this model or compiled step has been destroyed")
        with world.communicating():
            world.announce(Header(doing))()
            work(*tensors)

    if world.size > 1:
        call_back(run, *tensors)


def _own_copy(function: str, tensor: Tensor) -> tuple[Tensor, str]:
    require_tensor(function, tensor=tensor)
    doing = f"calls {function} on {tensor.dtype.name} {tuple(tensor.shape)} on {tensor.device.type}"
    return tensor.detach().clone(memory_format=inbook.contiguous_format).flatten(), doing


def _overwrite(tensor: Tensor, values: Tensor) -> None:
    tensor.detach().copy_(values.view(tensor.shape))


def _check_source(function: str, world: World, source: int) -> None:
    if not isinstance(source, int) or not 0 <= source < world.size:
        raise ValueError(f"{function}: src must be a rank from 0 to {world.size - 1}, got {source!r}")


def all_reduce(
    tensor: Tensor, op: ReduceOp = ReduceOp.SUM, group: None = None, async_op: bool = False
) -> Finished | None:
    """Combine the ranks' tensors, and write the result over each."""
    world, (values, doing) = the_world("all_reduce", group), _own_copy("all_reduce", tensor)
    if not isinstance(op, ReduceOp):
        raise TypeError(f"all_reduce: op must be one such as ReduceOp.SUM, got {op!r}")
    if op is ReduceOp.AVG and not tensor.is_floating_point():
        raise RuntimeError(
            f"all_reduce: the average of {tensor.dtype.name} is not one; convert it with .float()"
        )
    combined = ReduceOp.SUM if op is ReduceOp.AVG else op
    values = values / world.size if op is ReduceOp.AVG else values
    exchange(
        world, f"{doing}, for the {op.name}", lambda x: x.copy_(world.reduce(x.clone(), combined)()), values
    )
    _overwrite(tensor, values)
    return Finished() if async_op else None


def broadcast(tensor: Tensor, src: int, group: None = None, async_op: bool = False) -> Finished | None:
    """Write the tensor of the rank `src` over the others'."""
    world, (values, doing) = the_world("broadcast", group), _own_copy("broadcast", tensor)
    _check_source("broadcast", world, src)
    exchange(world, f"{doing}, from rank {src}", lambda x: x.copy_(world.broadcast(x.clone(), src)()), values)
    _overwrite(tensor, values)
    return Finished() if async_op else None


def all_gather(
    tensor_list: list[Tensor], tensor: Tensor, group: None = None, async_op: bool = False
) -> Finished | None:
    """Write each rank's tensor over that rank's place in the list. All must have one shape."""
    world, (values, doing) = the_world("all_gather", group), _own_copy("all_gather", tensor)
    kinds = (
        [(x.shape, x.dtype) for x in tensor_list if isinstance(x, Tensor)]
        if isinstance(tensor_list, list)
        else None
    )
    if kinds != [(tensor.shape, tensor.dtype)] * world.size:
        raise RuntimeError(
            f"all_gather: expected a list of {world.size} tensors like the one sent, {tensor.dtype.name} "
            f"{tuple(tensor.shape)}. For other shapes, use all_gather_object"
        )
    whole = values.repeat(world.size, 1)
    exchange(world, doing, lambda x: x.copy_(world.gather(x[0].clone())()), whole)
    for target, row in zip(tensor_list, whole, strict=True):
        _overwrite(target, row)
    return Finished() if async_op else None


def barrier(
    group: None = None, async_op: bool = False, device_ids: list[int] | None = None
) -> Finished | None:
    """Wait until every rank has come this far. A rank has one GPU, so `device_ids` can only name that."""
    exchange(the_world("barrier", group), "calls barrier", lambda: None)
    return Finished() if async_op else None


def _share_into(world: World, objects: list[Any], source: int) -> None:
    objects[:] = world.share(objects, source)


def broadcast_object_list(object_list: list[Any], src: int = 0, group: None = None) -> None:
    """Fill the list with the objects of the rank `src`. They travel by pickle."""
    world = the_world("broadcast_object_list", group)
    _check_source("broadcast_object_list", world, src)
    announce_escape("sends Python objects to other ranks")
    exchange(
        world, f"broadcasts objects from rank {src}", functools.partial(_share_into, world, object_list, src)
    )


def all_gather_object(object_list: list[Any], obj: Any, group: None = None) -> None:
    """Fill the list with each rank's object. They travel by pickle."""
    world = the_world("all_gather_object", group)
    if not isinstance(object_list, list) or len(object_list) != world.size:
        raise RuntimeError(f"all_gather_object: expected a list with a place for each of {world.size} ranks")
    announce_escape("sends Python objects to other ranks")
    gathered = [obj]

    def gather() -> None:
        gathered[:] = [world.share(obj, source) for source in range(world.size)]

    exchange(world, "gathers objects", gather)
    object_list[:] = gathered
