"""Follows each parameter's gradient from backward() to the update that uses it, or the line that clears it.

Every write leaves its origin on the storage, so comparing origins tells what happened.
"""

from __future__ import annotations

from typing import Any

from inbook._tensor import Tensor
from inbook.core.array import memory_of
from inbook.core.source import Origin
from inbook.diagnose.evidence import Evidence, OptimizerFacts, ParameterFacts, PassFacts
from inbook.diagnose.naming import Names, is_built_in
from inbook.diagnose.record import Place
from inbook.graph.statistics import distances
from inbook.graph.undoing import is_lazy
from inbook.nn import Parameter

MOST_ACCOUNTS = 4096  # beyond these, tensors that only an optimiser holds are not followed
_INITIALISERS = {"uniform", "normal", "copy_", "mul", "div", "clamp", "data", "erfinv"}
_UPDATES = {"sub", "add", "data", "copy_"}  # by hand
_CLEARINGS = {"copy_", "mul", "data"}  # zero_() is a copy, and a decay is as deliberate


def last_change(tensor: Tensor) -> Origin | None:
    return memory_of(tensor._array).last_change


class Account:
    """One parameter's entry."""

    def __init__(self, tensor: Tensor, facts: ParameterFacts, first_size: float) -> None:
        self.tensor, self.facts, self.first_size = tensor, facts, first_size
        self.first_change = self.change = last_change(tensor)
        self.gradient: object = None  # the memory of `.grad` when last seen, and its last change
        self.gradient_change: Origin | None = None
        self.is_pending = False  # it has a gradient that no update has used
        self.holds_used = False  # its gradient holds what an update has used
        self.is_constant: bool | None = None  # when first sampled
        self.is_piled = False  # and another has been added to that

    def remember(self) -> None:
        gradient = self.tensor._grad
        self.change = last_change(self.tensor)
        self.gradient = None if gradient is None else memory_of(gradient._array)
        self.gradient_change = None if gradient is None else last_change(gradient)

    def has_new_gradient(self) -> bool:
        gradient = self.tensor._grad
        return gradient is not None and (
            memory_of(gradient._array) is not self.gradient
            or last_change(gradient) is not self.gradient_change
        )

    def check_gradient(self) -> None:
        facts, gradient = self.facts, self.tensor._grad
        if not (facts.has_nonzero_gradient or facts.is_penalised or gradient is None):
            facts.has_nonzero_gradient = distances([gradient._array]) != [0]

    def clearing(self) -> Origin | bool:
        """Whether the gradient was cleared since `remember`; if that was by a write, its origin."""
        gradient = self.tensor._grad
        if gradient is None or memory_of(gradient._array) is not self.gradient:
            return True
        change = last_change(gradient)
        return change if change is not self.gradient_change and change and change[0] in _CLEARINGS else False


class Ledger:
    def __init__(self, names: Names, evidence: Evidence) -> None:
        self.names, self.evidence = names, evidence
        self.accounts: dict[int, Account] = {}  # by the tensor's id
        self.waiting: list[Account] = []  # for their first gradient
        self.cleared_at: Place | None = None
        self.last_pass: PassFacts | None = None  # None if it was not audited
        self.reached: list[Account] = []
        self._was_stepped = False
        self.take_on_newcomers()

    def take_on_newcomers(self) -> None:
        while self.names.newcomers:
            tensors, self.names.newcomers = self.names.newcomers, []
            for tensor, size in zip(tensors, distances([each._array for each in tensors]), strict=True):
                self.accounts[id(tensor)] = account = Account(tensor, self._first_facts(tensor), size)
                account.remember()
                self.evidence.parameters.append(account.facts)
                self.waiting.append(account)

    def _first_facts(self, tensor: Tensor) -> ParameterFacts:
        home = self.names.home_of(tensor)
        assert home is not None
        in_layer = (
            home.owner is not None and is_built_in(type(home.owner)) and not hasattr(home.owner, "append")
        )
        layer = self.names.modules[home.owner].name if home.owner is not None and in_layer else home.name
        kind = type(home.owner if in_layer else tensor).__name__
        change, made = last_change(tensor), self.names.place(tensor._origin[1])
        built = (self.names.built(home.owner) if in_layer else None) or made
        facts = ParameterFacts(
            home.name,
            layer or home.model,
            kind,
            home.model,
            tuple(tensor.shape),
            built,
            tensor._leaf.sequence if tensor._leaf else 0,
            home.kind,
            home.is_watched,
            not in_layer,
            home.kind == "loose" and not (home.is_watched or isinstance(tensor, Parameter)),
            tensor._edge is None,
            home.is_optional,
            wants_gradient=tensor._edge is not None,
        )
        is_copy = change is None and tensor._origin[0] == "copy"
        facts.is_fresh = (
            tensor._grad is None and not is_copy and (change is None or change[0] in _INITIALISERS)
        )
        written = self.names.place(change[1]) if change else made
        is_loaded = change is not None and change[0] == "load_state_dict"
        if (facts.is_fresh or is_loaded) and not (in_layer and written == built):
            facts.initialised = written
        return facts

    def account_of(self, tensor: Tensor) -> Account:
        if id(tensor) not in self.accounts:
            if self.names.home_of(tensor) is None:
                self.names.adopt_loose(tensor)
            elif not any(each is tensor for each in self.names.newcomers):  # a buffer that is being trained
                self.names.newcomers.append(tensor)
            self.take_on_newcomers()
        return self.accounts[id(tensor)]

    def before_backward(self) -> None:
        """Settle what has happened since the last pass."""
        last, is_applied = self.last_pass, self._was_stepped
        for account in self.accounts.values() if last else ():
            change = last_change(account.tensor)
            by_hand = change is not account.change and not account.facts.optimizers
            if by_hand and account.is_pending and change and change[0] in _UPDATES:
                account.facts.updated_at, is_applied = self.names.place(change[1]), True
                self._use(account)
            if clearing := account.clearing():
                account.is_pending = account.holds_used = account.is_piled = False
                if clearing is not True:
                    self.cleared_at = self.names.place(clearing[1])
        is_kept = any(account.is_pending for account in self.reached)
        if last and is_applied:
            last.applied += 1
        elif last and self.reached and not is_kept:
            last.discarded, last.cleared_at = last.discarded + 1, self.cleared_at
        for account in self.accounts.values():
            if not last:
                account.is_pending = account.holds_used = account.is_piled = False
            account.remember()

    def after_backward(self, this_pass: PassFacts) -> None:
        self.last_pass, self.reached, self._was_stepped = this_pass, [], False
        for account in self.accounts.values():
            if account.has_new_gradient():
                self.reached.append(account)
                account.facts.gradients += 1
                account.check_gradient()
                account.is_pending, account.is_piled = True, account.holds_used
                account.remember()

    def _use(self, account: Account) -> None:
        if account.is_piled and self.last_pass:
            account.facts.piled_up += 1
            account.facts.piled_at = self.last_pass.place
        account.is_pending, account.is_piled, account.holds_used = False, False, True

    def enrol(self, optimizer: OptimizerFacts, tensors: list[Any]) -> list[Account]:
        has_room = len(self.accounts) < MOST_ACCOUNTS
        accounts = [
            self.account_of(x) for x in tensors if not is_lazy(x) and (has_room or id(x) in self.accounts)
        ]
        for account in accounts:
            if optimizer not in account.facts.optimizers:
                account.facts.optimizers.append(optimizer)
                optimizer.parameters.append(account.facts)
        return accounts

    def at_step(self, optimizer: OptimizerFacts, tensors: list[Any]) -> None:
        """Called with the gradients that the step uses."""
        pending = [account for account in self.enrol(optimizer, tensors) if account.is_pending]
        clearings = [account.clearing() for account in pending]
        # A gradient that was scaled or replaced by hand is still there to be used.
        lost = [
            account.tensor._grad is None
            or (isinstance(how, tuple) and how[0] == "copy_" and not account.tensor._grad.any())
            for account, how in zip(pending, clearings, strict=True)
        ]
        optimizer.audited_steps += 1
        optimizer.idle_steps = 0 if pending else optimizer.idle_steps + 1
        if pending and all(lost):
            optimizer.empty_steps += 1
            how = clearings[0]
            optimizer.cleared_at = self.names.place(how[1]) if isinstance(how, tuple) else self.cleared_at
        for account, is_lost in zip(pending, lost, strict=True):
            if not is_lost:
                self._was_stepped = True
                self._use(account)
                account.remember()

    def note_clearing(self, place: Place, tensors: list[Any]) -> None:
        """`tensors` are those of an optimiser, if it was one that cleared them."""
        self.cleared_at = place
        for tensor in tensors:
            if account := self.accounts.get(id(tensor)):
                account.facts.is_cleared_by_optimizer = True

    def check_waiting(self) -> None:
        """A rarely chosen expert may get its first gradient in a pass that is not audited."""
        for account in self.waiting:
            if not account.facts.gradients and account.has_new_gradient():
                account.check_gradient()
                account.facts.gradients = int(account.facts.has_nonzero_gradient)

    def review(self) -> None:
        for account in self.waiting:
            account.facts.wants_gradient &= account.tensor._edge is not None
        self.waiting = [
            each for each in self.waiting if not each.facts.has_nonzero_gradient and each.facts.wants_gradient
        ]
        for account in self.reached:
            if (home := self.names.home_of(account.tensor)) and home.owner is not None:
                account.facts.is_evaluating = not home.owner.training

    def close_books(self) -> None:
        for account in self.accounts.values():
            facts = account.facts
            change, array = last_change(account.tensor), account.tensor._array
            is_clipped = (
                change is not None and change[0] == "clamp" and not (facts.updated_at or facts.optimizers)
            )
            facts.is_written |= change is not account.first_change and not is_clipped
            if array.storage.is_shared and change is account.first_change and not facts.is_written:
                facts.is_written = distances([array]) != [
                    account.first_size
                ]  # NumPy's writes leave no origin
            facts.is_copied_to = facts.is_written and not facts.gradients
