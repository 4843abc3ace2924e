"""For each parameter that has had no gradient: whether anything uses it, and what is in the way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from inbook._tensor import Tensor
from inbook.autograd.engine import ancestors
from inbook.core.array import memory_of
from inbook.core.node import Leaf
from inbook.diagnose.evidence import Blockage
from inbook.diagnose.ledger import Account, Ledger
from inbook.diagnose.transcript import Read, Reading
from inbook.graph.tape import Entry, place_of

_FLAT = {"round", "sign", "floor", "ceil", "trunc"}  # their gradient is zero everywhere
_PENALTIES = {"pow", "square", "abs", "mul", "view"}
_FROM_DATA = {"tensor", "as_tensor", "asarray", "from_numpy", "Tensor", "FloatTensor", "DoubleTensor"}


def _is_penalty(entry: Entry, weight: Tensor) -> bool:
    """A weight decay that is written into the loss gives every weight a gradient, but is no use of it."""
    is_alone = all(each is weight or not isinstance(each, tuple | Tensor) for each in entry.operands)
    return entry.scope is None and entry.name in _PENALTIES and is_alone


def _users(reading: Reading, place: int) -> Iterator[Tensor]:
    entry = reading.entries[place]
    for tensor in reading.from_outside(place):
        if entry.op is None and tensor._edge and tensor.grad_fn:  # it was made before the last backward()
            leaves = (node.variable for node in ancestors([tensor._edge[0]]) if isinstance(node, Leaf))
            yield from (leaf for leaf in leaves if leaf is not None)
        else:
            yield tensor


def find_uses(reading: Reading, ledger: Ledger) -> dict[Account, list[int]]:
    """The entries that use each waiting parameter, which is then marked as used."""
    waiting = {id(memory_of(each.tensor._array)): each for each in ledger.waiting}
    uses, penalised = defaultdict(list), set()
    for place, entry in enumerate(reading.entries) if waiting else ():
        # An average of the weights, or a look at their size, is no use of them either.
        if entry.scope or entry.node is not None or place in reading.needed:
            for tensor in _users(reading, place):
                if not (account := waiting.get(id(memory_of(tensor._array)))):
                    continue
                if account.facts.layer != account.facts.name and _is_penalty(entry, tensor):
                    penalised.add(account)
                    continue
                uses[account].append(place)
                account.facts.is_used = True
    # A model's own forward() may be bypassed, as in `x @ model.layer.weight.view(...)`.
    for account in penalised:
        if account not in uses and _meets_data(reading, account):
            account.facts.is_used = True
        else:
            account.facts.is_penalised = True
    return uses


def _meets_data(reading: Reading, account: Account) -> bool:
    own = {id(account.tensor)}
    derived: set[int] = set()
    for place, entry in enumerate(reading.entries):
        operands = [each for each in entry.operands if isinstance(each, tuple | Tensor)]
        ours = [id(each) in own or place_of(each) in derived for each in operands]
        if any(ours) and entry.layout.numel > 1:
            if not all(ours) and entry.name != "cat":
                return True
            derived.add(place)
    return False


def find_blockages(reading: Reading, ledger: Ledger, vertex_of: Mapping[int, int], sample: int) -> None:
    for read in reading.reads:
        if (
            isinstance(read.operand, Tensor)
            and (account := ledger.accounts.get(id(read.operand)))
            and not account.facts.gradients
        ):
            account.facts.is_used, account.facts.blockage = (
                True,
                Blockage("numpy", reading.names.place(read.source)),
            )
    uses_of = find_uses(reading, ledger)
    reached = _reached_by_gradient(reading) if uses_of else set()
    found: dict[tuple[int, ...], Blockage | None] = {}
    for account, uses in uses_of.items():
        facts = account.facts
        if not reached.isdisjoint(uses):
            facts.is_penalised = False  # the task reaches it too
            continue
        if tuple(uses) not in found:
            found[tuple(uses)] = _blockage(reading, uses, vertex_of, sample)
        blockage = found[tuple(uses)]
        if blockage and (blockage.node or not (facts.blockage and facts.blockage.node)):
            facts.blockage = blockage


def _reached_by_gradient(reading: Reading) -> set[int]:
    reached, wanted = set(), {place_of(reading.loss)}
    for place in sorted(reading.needed, reverse=True):
        entry = reading.entries[place]
        if place in wanted and entry.node is not None and entry.name not in _FLAT:
            reached.add(place)
            wanted.update(reading.flow.parents[place])
    return reached


def _reason(entry: Entry, is_first: bool) -> str:
    if entry.name in _FLAT:
        return entry.name
    if entry.op is None:
        return "detach"
    if not entry.layout.dtype.is_floating_point:
        return "integer"
    return "no_grad" if is_first else "no_history"


def _blockage(
    reading: Reading, uses: list[int], vertex_of: Mapping[int, int], sample: int
) -> Blockage | None:
    entries, flow = reading.entries, reading.flow
    after = flow.following([(place, 0) for place in uses], range(uses[0], len(entries)))
    if after.isdisjoint(reading.needed):
        return _dead_end(reading, uses, after)
    flowing, cuts = set[int](), []
    for place in sorted(after & reading.needed):
        if place in uses or not flowing.isdisjoint(flow.parents[place]):
            if entries[place].node is None or entries[place].name in _FLAT:
                cuts.append(place)
            else:
                flowing.add(place)
    if not cuts:
        return None
    cut = cuts[-1]
    beyond = flow.following([(cut, 0)], sorted(reading.needed))
    is_target = any(
        place_of(each.target) in beyond and place_of(each.input) not in beyond for each in reading.losses
    )
    node = (sample, vertex_of[cut]) if cut in vertex_of else None
    return Blockage(_reason(entries[cut], cut in uses), reading.site(cut).called, is_target, node)


def _comes_back(reading: Reading, read: Read, tensor: Tensor) -> bool:
    """Whether a tensor was made from data after a read, in the same function, and could hold its values."""
    source, place = tensor._origin[1], reading.names.place
    is_later = source[0] is read.source[0] and place(source).lineno >= place(read.source).lineno
    fits = (
        read.is_in_forward
        or tensor.requires_grad
        or tensor.shape[:1] == reading.layout_of(read.operand).shape[:1]
    )
    return tensor._origin[0] in _FROM_DATA and tensor.is_floating_point() and is_later and fits


def _dead_end(reading: Reading, uses: list[int], after: set[int]) -> Blockage | None:
    if all(reading.entries[place].node is None for place in uses):
        return None
    reads = [read for read in reading.reads if place_of(read.operand) in after]
    starts = [tensor for place in reading.needed for tensor in reading.from_outside(place)] if reads else []
    for read in reads:
        if any(
            _comes_back(reading, read, tensor)
            for tensor in (*starts, reading.loss)
            if isinstance(tensor, Tensor)
        ):
            return Blockage("numpy", reading.names.place(read.source))
    calls = [call for call in reading.calls if call.start <= uses[0] < call.end]
    if not any(map(reading.feeds_loss, calls)):
        is_scored = any(place_of(loss.input) in after for loss in reading.losses)
        return Blockage("read", reading.names.place(reads[-1].source)) if reads and is_scored else None
    is_returned = reads or any(place_of(result) in after for call in calls for result in call.results)
    return Blockage("returned" if is_returned else "discarded", reading.site(uses[0]).place)
