"""The objects that were there before a step began, as far as the step can reach them.

Each is *known* once a guarded slot has led to it. One that the step does more with than to take a named
attribute or item has *escaped*: all its items are guarded, and each attribute whose name the step uses.
"""

from __future__ import annotations

import collections
import types
import weakref
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from inbook.compiler import natures
from inbook.compiler.guards import ABSENT, How, Slot
from inbook.core.tensor_base import TensorBase

UNKNOWN: Any = object()
MOST_GUARDS = 200_000
MOST_ARRAY_BYTES = 1 << 16
# What the bare base classes Module and Optimizer read of a subclass's instance.
_BASE_ATTRIBUTES = {"training", "_parameters", "_buffers", "_modules", "param_groups", "state"}
_BASE_ATTRIBUTES |= {"_forward_hooks", "_forward_pre_hooks", "_backward_hooks", "_backward_pre_hooks"}
_BASE_ATTRIBUTES |= {"forward"}
_WEAK = (weakref.WeakKeyDictionary, weakref.WeakValueDictionary, weakref.WeakSet)  # whose code isn't followed
_DICTS = (dict, collections.OrderedDict, collections.defaultdict)
_NEVER_READ = {"_non_persistent_buffers_set", "_grad", "_leaf"}


class Keeper(Protocol):
    def keep(self, slot: Slot, value: Any) -> bool:
        """Guard a slot. Returns False if it is an input instead, whose value may differ at each call."""

    def take_tensor(self, tensor: Any, label: str) -> None: ...

    def refuse(self, what: str) -> None: ...


class _Known(NamedTuple):
    value: Any  # held, so that its id stays its own
    label: str
    is_optimizers: bool


class World:
    def __init__(self, keeper: Keeper) -> None:
        self.keeper = keeper
        self._known: dict[int, _Known] = {}
        self._escaped: set[int] = set()
        self._slots: dict[object, tuple[Slot, bool]] = {}
        # The attributes that any escaped object may be asked for (None is all), and who has each of the rest.
        self._names: set[str] | None = set()
        self._by_name: dict[str, list[Any]] = collections.defaultdict(list)
        self._cells: dict[str, list[types.CellType]] = collections.defaultdict(list)
        self._functions: dict[int, list[types.FunctionType]] = collections.defaultdict(list)  # yet to run
        self._running: set[int] = set()
        self._uncounted: list[Any] = []  # objects whose new attributes matter only if any name may be used
        self._waiting: list[Any] = []
        self.last_slot: Slot | None = None

    def attempt(self, look: Callable[..., None], *arguments: Any) -> None:
        """An object that fails when it is looked at must not make the step fail."""
        try:
            look(*arguments)
        except Exception as error:
            self.keeper.refuse(f"uses an object that can't be checked ({error!r})")

    @property
    def may_use_any_name(self) -> bool:
        return self._names is None

    def is_known(self, value: object) -> bool:
        return id(value) in self._known

    def know(self, value: Any, label: str, is_optimizers: bool = False) -> None:
        is_plain = natures.is_stateless(value) and not isinstance(value, types.ModuleType)
        if is_plain or id(value) in self._known or value is ABSENT or value is UNKNOWN:
            return
        is_optimizers |= hasattr(type(value), "add_param_group")
        self._known[id(value)] = _Known(value, label, is_optimizers)
        if isinstance(value, TensorBase):
            self.keeper.take_tensor(value, label)
        elif isinstance(value, tuple):
            for place, item in enumerate(value):
                self.know(item, f"{label}[{place}]", is_optimizers)

    def slot(self, how: How, holder: Any, key: Any, label: str, within: object = None) -> Any:
        """Guard a slot of the known object `within`, and return its value, or UNKNOWN for an input."""
        slot = Slot(how, holder, key, label, within if isinstance(within, type) else None)
        if slot.identity not in self._slots:
            slot.is_optimizers = id(within) in self._known and self._known[id(within)].is_optimizers
            value = slot.get()
            self._slots[slot.identity] = slot, self.keeper.keep(slot, value)
            if self._slots[slot.identity][1] and how != "contents":
                self.know(value, label, slot.is_optimizers)
            if len(self._slots) > MOST_GUARDS:
                self.keeper.refuse(f"depends on more than {MOST_GUARDS:,} Python values")
        self.last_slot, is_guarded = self._slots[slot.identity]
        return slot.get() if is_guarded else UNKNOWN

    def _label(self, value: object) -> str:
        return self._known[id(value)].label

    def item(self, holder: Any, key: Any) -> Any:
        """`holder[key]`, if that runs no code; or else UNKNOWN."""
        if type(holder) in _DICTS:
            is_there = type(key) in (str, int) and key in holder
        else:
            is_there = (
                isinstance(holder, list | tuple) and type(key) is int and -len(holder) <= key < len(holder)
            )
            is_there = is_there and natures.is_built_in(type(holder))
        if not is_there or isinstance(holder, tuple):
            return holder[key] if is_there else UNKNOWN
        return self.slot("item", holder, key, f"{self._label(holder)}[{key!r}]", holder)

    def attribute(self, holder: Any, name: str) -> Any:
        """`holder.name`, if that runs no code; or else UNKNOWN."""
        label, is_class = f"{self._label(holder)}.{name}", isinstance(holder, type)
        if isinstance(holder, np.ndarray) and name in ("shape", "ndim", "size", "dtype"):
            return self.slot("attribute", holder, name, label, holder)
        shared = self._class_attribute(holder if is_class else self._class_of(holder), name, label)
        if (
            type(shared) is types.MemberDescriptorType
            and not is_class
            and natures.is_users(shared.__objclass__)
        ):
            return self.slot("attribute", holder, name, label, holder)
        own: Mapping[str, Any] | None = None if is_class else _namespace(holder)
        is_method = isinstance(holder, TensorBase) and shared is not ABSENT
        if own is not None and not hasattr(type(shared), "__set__") and not is_method:
            value = self.slot("item", own, name, label, holder)
            if name in own:
                return value
        if shared is ABSENT or hasattr(type(shared), "__get__"):
            self.escape(shared)
            return UNKNOWN
        self.know(shared, label)
        return shared

    def _class_of(self, value: object) -> type:
        if natures.is_users(kind := type(value)):
            self.slot("type", value, None, f"the class of {self._label(value)}", value)
        return kind

    def _class_attribute(self, kind: type, name: str, label: str) -> Any:
        """An escaped class has its length guarded; any other that is passed over must go on lacking it."""
        for cls in kind.__mro__:
            if natures.is_users(cls) and (name in vars(cls) or id(cls) not in self._escaped):
                self.know(cls, cls.__name__)
                self.slot("item", vars(cls), name, label, cls)
            if name in vars(cls):
                return vars(cls)[name]
        return ABSENT

    def use_name(self, name: str) -> None:
        """The step takes this attribute of some object."""
        if name in ("__dict__", "format", "format_map"):  # "{0.rate}" reads an attribute
            self.use_all_names()
        elif self._names is not None and name not in self._names:
            self._names.add(name)
            for holder in self._by_name.pop(name, ()):
                self.escape(self.attribute(holder, name))

    def use_all_names(self) -> None:
        self._names = None
        while self._uncounted:
            self._count_attributes(self._uncounted.pop())
        while self._by_name:
            name, holders = self._by_name.popitem()
            for holder in holders:
                self.escape(self.attribute(holder, name))

    def use_free_variable(self, name: str) -> None:
        """A frame doesn't tell which function it runs, so each cell of that name is guarded."""
        for cell in self._cells.pop(name, ()):
            self.slot("attribute", cell, "cell_contents", name)

    def run_code(self, code: types.CodeType) -> None:
        self._running.add(id(code))
        for function in self._functions.pop(id(code), ()):
            for name in ("__code__", "__defaults__", "__kwdefaults__"):
                self.escape(self.slot("attribute", function, name, f"{function.__name__}.{name}"))

    def escape(self, value: Any) -> None:
        """A loop and not a recursion, since objects may be linked to any depth."""
        if id(value) in self._known and id(value) not in self._escaped:
            self._escaped.add(id(value))
            self._waiting.append(value)
            if len(self._waiting) == 1:
                for each in self._waiting:  # which grows meanwhile
                    if len(self._slots) <= MOST_GUARDS:
                        self._open(each)
                self._waiting.clear()

    def _take(self, value: Any, within: Any) -> None:
        """Something that no program can replace in an escaped object."""
        self.know(value, self._label(within), self._known[id(within)].is_optimizers)
        self.escape(value)

    def _open(self, value: Any) -> None:
        if any(value is each for each in natures.REFLECTIVE):
            self.use_all_names()
        elif isinstance(value, types.FunctionType):
            self._open_function(value)
        elif isinstance(value, types.BuiltinFunctionType) and not isinstance(
            value.__self__, types.ModuleType | None
        ):
            self._take(value.__self__, value)
        elif isinstance(value, types.BuiltinFunctionType) or (
            isinstance(value, type) and natures.is_built_in(value)
        ):
            if not natures.is_pure(value):
                self.keeper.refuse(f"calls {self._label(value)}, which a replay can't do")
        elif isinstance(value, type):
            self._open_class(value)
        elif isinstance(value, types.ModuleType):
            if not natures.is_stateless(value):
                self._count_attributes(value)
                self._offer(value, vars(value))
        elif type(value) is natures.MEMOISED:
            self._open_memo(value)
        elif natures.is_opaque(value):
            self.keeper.refuse(f"uses {self._label(value)}, whose state can't be checked")
        else:
            self._open_items(value)
            self._open_instance(value)

    def _count_attributes(self, holder: Any) -> None:
        if self._names is not None:
            self._uncounted.append(holder)
        else:
            self.slot("length", vars(holder), None, f"the attributes of {self._label(holder)}", holder)

    def _open_memo(self, function: Any) -> None:
        """A call that misses adds to the table, which counts as a change of Python's state."""
        (table, results), label = natures.memo_of(function), f"the cache of {self._label(function)}"
        self.slot("length", table, None, label)
        for key in table:
            self.slot("item", table, key, label)
        for each in (*results, function.__wrapped__):
            self._take(each, function)

    def _open_function(self, function: types.FunctionType) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if natures.is_inbooks_file(function.__code__.co_filename):  # a decorator's, such as no_grad's
            for cell in cells.values():
                if callable(cell.cell_contents):
                    self._take(cell.cell_contents, function)
            return
        for name, cell in cells.items():
            self._cells[name].append(cell)
        self._functions[id(function.__code__)].append(function)
        self._count_attributes(function)
        self._offer(function, vars(function))
        if id(function.__code__) in self._running:
            self.run_code(function.__code__)

    def _open_class(self, kind: type) -> None:
        for cls in filter(natures.is_users, kind.__mro__):
            if cls is not kind:
                self.know(cls, cls.__name__)
                self.escape(cls)
        if natures.is_users(kind):
            members = vars(kind)
            self.slot("length", members, None, f"the class {kind.__name__}", kind)
            # Python and inbook call methods by names that are not in the user's code.
            methods = [name for name, member in members.items() if hasattr(type(member), "__get__")]
            for name in methods:
                self.escape(self.slot("item", members, name, f"{kind.__name__}.{name}", kind))
            self._offer(kind, [name for name in members if name not in methods and not name.startswith("__")])

    def _has_order(self, value: Any) -> bool:
        """Whether it is a dict of names, which a step may go through in turn."""
        is_plain_dict = any(type(value).__iter__ is kind.__iter__ for kind in _DICTS)
        if not is_plain_dict or len(value) < 2 or self._known[id(value)].is_optimizers:
            return False
        return all(type(key) in (str, int) for key in value)

    def _open_items(self, value: Any) -> None:
        label = self._label(value)
        if isinstance(value, np.ndarray) and (value.nbytes > MOST_ARRAY_BYTES or value.dtype.hasobject):
            self.keeper.refuse(
                f"reads {label}, a NumPy array too large to check at each call; make it a tensor"
            )
        elif isinstance(value, set | collections.deque | np.ndarray):
            self.slot("contents", value, None, label, value)
        elif isinstance(value, list | dict):
            self.slot("keys" if self._has_order(value) else "length", value, None, label, value)
            for place, key in enumerate(range(len(value)) if isinstance(value, list) else dict.keys(value)):
                shown = repr(key) if isinstance(key, str | int) else "..."
                if place < MOST_GUARDS:
                    self._take(key, value)
                    self.escape(self.slot("item", value, key, f"{label}[{shown}]", value))
        for item in (
            value if isinstance(value, tuple | set | collections.deque) else natures.wrapped_by(value)
        ):
            self._take(item, value)

    def _open_instance(self, value: Any) -> None:
        kind = type(value)
        if natures.module_of(kind).startswith("inbook.compiler") and hasattr(value, "__wrapped__"):
            self._take(value.__wrapped__, value)
            return
        self.know(self._class_of(value), kind.__name__)
        if not natures.is_built_in(kind):
            self.escape(kind)
        namespace = _namespace(value)
        own = namespace or {}
        bases = {cls.__name__ for cls in kind.__mro__ if natures.package_of(cls) == "inbook"}
        if isinstance(value, TensorBase):
            self._count_attributes(value)
        elif namespace is not None:
            self.slot("length", namespace, None, f"the attributes of {self._label(value)}", value)
        if isinstance(value, _WEAK):
            self.escape(self.attribute(value, "data"))
        # inbook's own code is not traced, so whatever that may read is guarded now.
        is_all_read = bases - {"Module", "Optimizer"} and not isinstance(value, TensorBase)
        for name in [name for name in own if name not in _NEVER_READ]:
            if is_all_read or (bases and name in _BASE_ATTRIBUTES):
                self.escape(self.attribute(value, name))
        slots = [name for cls in filter(natures.is_users, kind.__mro__) for name in _slot_names(cls)]
        self._offer(value, [name for name in (*own, *slots) if name not in _NEVER_READ])

    def _offer(self, holder: Any, names: Any) -> None:
        for name in list(names):
            if self._names is None or name in self._names:
                self.escape(self.attribute(holder, name))
            else:
                self._by_name[name].append(holder)


def _namespace(value: object) -> dict[str, Any] | None:
    try:
        return object.__getattribute__(value, "__dict__")  # type: ignore[no-any-return]
    except AttributeError:
        return None


def _slot_names(cls: type) -> list[str]:
    return [name for name, member in vars(cls).items() if type(member) is types.MemberDescriptorType]
