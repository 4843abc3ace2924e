"""Follows backward, and sends each bucket of gradients off as soon as it is full."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import inbook
from inbook._tensor import Tensor
from inbook.autograd.following import followers
from inbook.core.node import Node
from inbook.core.state import current
from inbook.core.tracer import announce_escape
from inbook.distributed.averaging import Averaging
from inbook.distributed.packing import flat, in_groups, spread
from inbook.ops.callbacks import call_back

FIRST_BUCKET_BYTES = 1 << 20  # a small one, so that the network has work early


def _buckets(weights: Sequence[Tensor], most_bytes: float) -> Iterator[tuple[int, ...]]:
    """Places among the weights, from the last, since backward usually reaches those first."""
    bucket, room = list[int](), min(most_bytes, FIRST_BUCKET_BYTES)
    for place, weight in reversed(list(enumerate(weights))):
        if bucket and (
            room <= 0
            or (weight.dtype, weight.is_cuda) != (weights[place + 1].dtype, weights[place + 1].is_cuda)
        ):
            yield tuple(bucket)
            bucket, room = [], most_bytes
        bucket.append(place)
        room -= weight.numel() * weight.element_size()
    yield tuple(bucket)


class Reducer:
    """A `Follower`. It has slots, so a compiled step sees no change of state in it."""

    __slots__ = (
        *(
            "__weakref__",
            "_awaited",
            "_buckets",
            "_buffers",
            "_is_following",
            "_overlaps",
            "_sent",
            "_weights",
        ),
        *("averaging", "most_bytes", "order", "shares_buffers"),
    )

    def __init__(self, averaging: Averaging, most_bytes: float, shares_buffers: bool) -> None:
        self.averaging, self.most_bytes, self.shares_buffers = averaging, most_bytes, shares_buffers
        self.order, self._is_following = next(averaging.world.models), False
        followers.add(self)

    def _prepare(self, weights: Iterable[Tensor]) -> str:
        """Weights may have been frozen since the last step. Returns what every rank must agree on."""
        self._weights = [each for each in weights if each.requires_grad]
        self._buffers = list(self.averaging.module.buffers()) if self.shares_buffers else []
        self._buckets, self._sent = list(_buckets(self._weights, self.most_bytes)), list[Tensor]()
        sizes = f"{len(self._weights)} weights with {sum(each.numel() for each in self._weights):,} elements"
        buffers = sum(each.numel() for each in self._buffers)
        how = f"{len(self._buckets)} buckets by {self.averaging.strategy!r}"
        whose = f" (model {self.order + 1})" * bool(self.order)
        return f"averages the gradients{whose} of {sizes} in {how}, and shares {buffers:,} of buffers"

    def begin(self, reached: Mapping[Node, float], is_first: bool, may_nest: bool) -> set[Node]:
        if self.averaging.world.size == 1 or current.state.before_write:  # a view's own run is undone
            return set()
        if self._is_following:
            self._refuse_late_gradients(reached)
            return set()
        weights = list(self.averaging.module.parameters())
        leaves = {x._leaf for x in weights if x._leaf and x._leaf in reached}
        if not self.averaging.is_due([reached[each] for each in leaves]):
            return set()
        doing, self._awaited = self._prepare(weights), set(leaves)
        self._overlaps = is_first  # two models' buckets might fill in another order on another rank
        if may_nest and len(leaves) < len(self._weights):
            self._overlaps = False  # an inner pass may reach the rest
        lacks = any(each._grad is None and each._leaf not in reached for each in self._weights)
        call_back(partial(self.averaging.begin, doing, lacks))
        self._is_following = True
        return set(leaves)

    def _refuse_late_gradients(self, reached: Mapping[Node, float]) -> None:
        sent = (self._weights[place] for bucket in self._buckets[: len(self._sent)] for place in bucket)
        if any(each._leaf in reached for each in sent):
            raise RuntimeError(
                "DistributedDataParallel: a backward() inside another reaches a weight whose gradient has "
                "already been sent. To run part of a model again, use utils.checkpoint"
            )

    def abandon(self, error: BaseException) -> None:
        world, self._is_following = self.averaging.world, False
        world.failure = world.failure or f"was cut short by {type(error).__name__} in backward()"

    def take(self, leaf: Node) -> None:
        self._awaited.discard(leaf)
        if self._sent:
            call_back(self.averaging.poll)
        if self._overlaps:
            self._send_the_full()

    def _send_the_full(self) -> None:
        """In order, since MPI matches collectives by their order."""
        for bucket in self._buckets[len(self._sent) :]:
            if any(self._weights[place]._leaf in self._awaited for place in reversed(bucket)):
                return
            weights = [self._weights[place] for place in bucket]
            if not self.averaging.strategy.averages_weights:
                weights = [inbook.zeros_like(each) if each._grad is None else each._grad for each in weights]
            self._sent.append(flat(weights))
            call_back(partial(self.averaging.start, bucket), self._sent[-1])

    def end(self) -> None:
        averaging, weights = self.averaging, self._weights
        self._awaited.clear()
        self._send_the_full()
        for bucket, values in zip(self._buckets, self._sent, strict=True):
            call_back(partial(averaging.finish, bucket), values)
        self._share_buffers()
        has_gradients = [each._grad is not None for each in weights]
        on_any_rank = None if all(has_gradients) else has_gradients.copy()
        if on_any_rank is not None:
            announce_escape("leaves some weights without a gradient, which another rank may have")
        call_back(partial(averaging.end, has_gradients, on_any_rank))
        for bucket, values in zip(self._buckets, self._sent, strict=True):
            if averaging.strategy.averages_weights:
                spread(values, [weights[place] for place in bucket])
                continue
            targets = [
                inbook.empty_like(x) if (x := weights[place])._grad is None else x._grad for place in bucket
            ]
            spread(values, targets, are_gradients=True)
            for place, target in zip(bucket, targets, strict=True):
                if on_any_rank and on_any_rank[place]:  # one that no rank used has none, as in one process
                    weights[place]._grad = target
        self._sent, self._is_following = [], False

    def _share_buffers(self) -> None:
        for group in in_groups(self._buffers):
            call_back(self.averaging.share_buffers, values := flat(group))
            spread(values, group)

    def shadow(self) -> None:
        """Take part, with no gradients, until no rank has a batch left."""
        averaging = self.averaging
        while True:
            averaging.begin(self._prepare(averaging.module.parameters()), True, is_active=False)
            if not averaging.active_ranks():
                averaging.is_under_way = False
                return
            self._sent = [flat([self._weights[place] for place in bucket]) for bucket in self._buckets]
            for stage in (averaging.start, averaging.finish):
                for bucket, values in zip(self._buckets, self._sent, strict=True):
                    stage(bucket, values)
            self._share_buffers()
            averaging.end([False] * len(self._weights))
