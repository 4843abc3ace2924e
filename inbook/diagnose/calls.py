"""Examines the first calls of a model from each line: what they read, and what became of their results."""

from __future__ import annotations

from inbook._tensor import Tensor
from inbook.core.op import Kind
from inbook.core.source import Origin
from inbook.diagnose.evidence import CallFacts
from inbook.diagnose.ledger import Ledger
from inbook.diagnose.record import Place
from inbook.diagnose.transcript import Call, Reading
from inbook.graph.tape import Entry, Operand, place_of
from inbook.nn import Module

_COPIES = ("copy", "view", "slice", "detach")


def describe_call(ledger: Ledger, module: Module, place: Place, has_gradient: bool) -> CallFacts:
    names, evidence = ledger.names, ledger.evidence
    home, sleepers = names.meet(module), []
    ledger.take_on_newcomers()
    for layer in () if module.training else module.modules():
        kind = type(layer).__name__
        rate = getattr(layer, "p" if "Dropout" in kind else "dropout", 0)
        is_norm = "BatchNorm" in kind and getattr(layer, "track_running_stats", False)
        is_frozen = is_norm and not any(each.requires_grad for each in layer.parameters())
        if not (layer.training or is_frozen) and (is_norm or (isinstance(rate, float) and rate > 0)):
            sleepers.append(f"{names.meet(layer).name} ({kind})")
    accounts = (ledger.accounts.get(id(each)) for each in module.parameters())
    parameters = {account.facts.name for account in accounts if account}
    model = home.name or home.model
    facts = CallFacts(model, place, module.training, has_gradient, evidence.steps, sleepers, parameters)
    evidence.calls.append(facts)
    return facts


def examine_calls(reading: Reading, ledger: Ledger, last_batch: list[Origin]) -> None:
    """`last_batch` has the origins of the input that the last step trained on, on either device."""
    batches = reading.flow.leading_to(
        each for call in reading.calls if reading.feeds_loss(call) for each in call.arguments[:1]
    )
    trained = [(place, 0) for place in batches] + [
        x for place in batches for x in reading.from_outside(place)
    ]
    trained += [each for call in reading.calls if reading.feeds_loss(call) for each in call.arguments[:1]]
    firsts: dict[tuple[CallFacts, bool], Call] = {}
    for call in reading.calls:
        is_trained = reading.feeds_loss(call) or any(
            place_of(x) in reading.differentiated for x in call.results
        )
        facts, first = call.facts, firsts.setdefault((call.facts, is_trained), call)
        if first is not call:
            pairs = zip(call.arguments, first.arguments, strict=False)
            facts.is_repeated |= (
                not is_trained and bool(call.arguments) and all(_alike(reading, *pair) for pair in pairs)
            )
            continue
        facts.examined += 1
        facts.feeds_loss |= is_trained
        facts.has_branches |= _reads_values(reading, call)
        facts.reads_instead = facts.reads_instead or _read_instead(reading, ledger, call)
        _find_random_op(reading, call)
        if not is_trained:
            _follow_results(reading, call)
            for argument in reading.flow.tape.forms_of(call.arguments[0]) if call.arguments else ():
                is_last = isinstance(argument, Tensor) and any(argument._origin is x for x in last_batch)
                facts.is_training_batch |= is_last or any(_same(argument, batch) for batch in trained)


def _same(first: Operand, second: Operand) -> bool:
    return first[0] == second[0] if type(first) is tuple and type(second) is tuple else first is second


def _alike(reading: Reading, first: Operand, second: Operand, depth: int = 4) -> bool:
    """Whether they are the same, or made in the same way from the same, as `x[:64]` is each time."""
    if not (type(first) is tuple and type(second) is tuple and depth) or first[0] == second[0]:
        return _same(first, second) or (
            type(first) in (int, float) and type(first) is type(second) and first == second
        )
    ours, theirs = reading.entries[first[0]], reading.entries[second[0]]
    if (ours.op, ours.attributes, len(ours.operands)) != (theirs.op, theirs.attributes, len(theirs.operands)):
        return False
    return all(_alike(reading, a, b, depth - 1) for a, b in zip(ours.operands, theirs.operands, strict=True))


def _tensors(entry: Entry) -> list[Operand]:
    return [operand for operand in entry.operands if isinstance(operand, tuple | Tensor)]


def _reads_values(reading: Reading, call: Call) -> bool:
    return any(read.is_in_forward and call.start <= read.place <= call.end for read in reading.reads)


def _find_random_op(reading: Reading, call: Call) -> None:
    for place in range(call.start, call.end):
        entry = reading.entries[place]
        # Batch norm that writes running statistics is the one op of its kind that writes.
        uses_batch = entry.op and entry.op.kind is Kind.FUSED and entry.op.writes and entry.op.writes(3)
        is_dropout = entry.name == "dropout" or (entry.scope and "Dropout" in entry.scope[1].__name__)
        if is_dropout or (uses_batch and entry.operands[3] is not None):
            site = reading.site(place)
            call.facts.random_op = "dropout" if is_dropout else "batch statistics", site
            call.facts.is_deliberate = not call.facts.is_training and site.built is not None
            return


def _follow_results(reading: Reading, call: Call) -> None:
    facts, after = call.facts, reading.after(call)
    comparisons = (reading.entries[p] for p in after if reading.entries[p].name in ("eq", "ne", "sub"))
    facts.is_compared |= any(place_of(loss.input) in after for loss in reading.losses) or any(
        place_of(operand) not in after for entry in comparisons for operand in _tensors(entry)
    )
    facts.is_read |= any(place_of(read.operand) in after for read in reading.reads)
    facts.was_idle = True
    facts.is_classified |= any(
        reading.entries[p].name == "argmax" and reading.entries[p].layout.numel > 7 for p in after
    )
    fellows = [each for each in reading.calls if each.facts is facts and not reading.feeds_loss(each)]
    if facts.has_gradient and len(fellows) > 2 and not reading.differentiated:
        for place in sorted(after & reading.after(fellows[-1])):
            entry = reading.entries[place]
            if entry.name == "add" and entry.node is not None and entry.scope is None:
                facts.summed_at = reading.site(place).called
                return


def _read_instead(reading: Reading, ledger: Ledger, call: Call) -> Place | None:
    """Where forward took a tensor like its argument from elsewhere, if the argument reached no result."""
    if _reads_values(reading, call):  # the argument may have gone round by NumPy
        return None
    inside = [place for place in reading.flow.leading_to(call.results) if place >= call.start]
    used = [(place, operand) for place in inside for operand in _tensors(reading.entries[place])]
    functions = {id(reading.entries[place].origin[1][0]) for place in inside}

    def is_foreign(operand: Operand) -> bool:
        if any(_same(operand, argument) for argument in call.arguments):
            return False
        if not isinstance(operand, Tensor):
            return bool(operand[0] < call.start)
        # Random numbers are not on the tape, but the function that drew them is known.
        is_drawn_here = id(operand._origin[1][0]) in functions
        return not (is_drawn_here or ledger.names.home_of(operand) or id(operand) in ledger.accounts)

    for argument in call.arguments:
        if any(_same(argument, operand) for operand in (*call.results, *(each for _, each in used))):
            continue
        wanted = reading.layout_of(argument)
        for place, operand in used:
            layout = reading.layout_of(operand)
            is_first = argument is call.arguments[0]
            is_alike = layout.shape[1:] == wanted.shape[1:] or (
                is_first and layout.shape[:1] == wanted.shape[:1]
            )
            if (
                is_alike
                and layout.ndim
                and layout.dtype is wanted.dtype
                and is_foreign(operand)
                and not _is_copy_of(reading, argument, operand)
            ):
                return reading.site(place).called
    return None


def _is_copy_of(reading: Reading, operand: Operand, original: Operand) -> bool:
    while (place := place_of(operand)) is not None:
        entry = reading.entries[place]
        if entry.name not in _COPIES or entry.layout.numel != reading.layout_of(original).numel:
            return False
        if _same(operand := entry.operands[0], original):
            return True
    return False
