"""Modules whose job is to hold other modules, or parameters."""

from __future__ import annotations

import operator
from collections import OrderedDict
from collections.abc import Callable, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from itertools import groupby, islice
from typing import Any, Self, SupportsIndex, TypeAlias, overload

from inbook._tensor import Tensor
from inbook.nn.modules.module import Module
from inbook.nn.modules.utils import describe_block
from inbook.nn.parameter import Parameter

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]

_NamedModules: TypeAlias = "Mapping[str, Module] | ModuleDict | Iterable[tuple[str, Module]]"


def _position(container: _ModuleSequence | ParameterList, index: SupportsIndex) -> int:
    """Return `index` counted from the front, if `container` has such an item."""
    name, size = type(container).__name__, len(container)
    if not isinstance(index, SupportsIndex):
        raise TypeError(f"a {name} is indexed by integers or slices, got {type(index).__name__}")
    position = operator.index(index)
    if not -size <= position < size:
        raise IndexError(f"index {position} is out of range for a {name} of length {size}")
    return position % size


class _ModuleSequence(Module):
    """The list-like behaviour that Sequential and ModuleList share."""

    def _name_at(self, position: int) -> str:
        return str(position)

    def _sliced(self, entries: list[tuple[str, Module]]) -> Self:
        raise NotImplementedError

    def _renumber(self, modules: Iterable[Module]) -> None:
        self._modules = {str(position): module for position, module in enumerate(modules)}

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[Module]:
        return iter(self._modules.values())

    @overload
    def __getitem__(self, index: SupportsIndex) -> Module: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return self._sliced(list(self._modules.items())[index])
        return self._modules[self._name_at(_position(self, index))]

    def __setitem__(self, index: SupportsIndex, module: Module) -> None:
        setattr(self, self._name_at(_position(self, index)), module)

    def __delitem__(self, index: SupportsIndex | slice) -> None:
        modules = list(self)
        del modules[index if isinstance(index, slice) else _position(self, index)]
        self._renumber(modules)

    def __iadd__(self, modules: Iterable[Module]) -> Self:
        return self.extend(modules)

    def append(self, module: Module) -> Self:
        """Add `module` at the end."""
        number = len(self)
        while str(number) in self._modules:  # a slice of a Sequential keeps its old numbers
            number += 1
        self.add_module(str(number), module)
        return self

    def extend(self, modules: Iterable[Module]) -> Self:
        """Add each of `modules` at the end."""
        if not isinstance(modules, Iterable):
            raise TypeError(f"{type(self).__name__} expected a list of modules, got {type(modules).__name__}")
        for module in list(modules):  # which may be this very container
            self.append(module)
        return self

    def insert(self, index: int, module: Module) -> Self:
        """Put `module` before position `index`, and number all the modules afresh."""
        position = index if index == len(self) else _position(self, index)
        self._require_kind(str(position), module, Module)
        modules = list(self)
        modules.insert(position, module)
        self._renumber(modules)
        return self

    def pop(self, key: int | slice) -> Module:
        """Remove and return the module at position `key`, and number the rest afresh."""
        removed = self[key]
        del self[key]
        return removed


class Sequential(_ModuleSequence):
    """Calls its modules in order, each on the output of the one before.

    Give it the modules themselves, or one `OrderedDict` that names them.
    """

    def __init__(self, *args: Module | OrderedDict[str, Module]) -> None:
        super().__init__()
        if len(args) == 1 and isinstance(args[0], dict):
            for name, module in args[0].items():
                self.add_module(name, module)
        elif len(args) == 1 and isinstance(args[0], Iterable) and not isinstance(args[0], Module):
            raise TypeError(f"Sequential expected modules, got a {type(args[0]).__name__}: unpack it with *")
        else:
            for position, layer in enumerate(args):
                self._register(self._modules, str(position), layer, Module)

    def forward(self, input: Any) -> Any:
        """Pass `input` through every module."""
        for module in self._modules.values():
            input = module(input)
        return input

    def _name_at(self, position: int) -> str:
        return next(islice(self._modules, position, None))

    def _sliced(self, entries: list[tuple[str, Module]]) -> Self:
        return type(self)(OrderedDict(entries))

    def __add__(self, other: Sequential) -> Sequential:
        if not isinstance(other, Sequential):
            raise ValueError(f"only a Sequential can be added to a Sequential, got {type(other).__name__}")
        return Sequential(*self, *other)

    def __mul__(self, times: int) -> Sequential:
        if operator.index(times) <= 0:
            raise ValueError(f"a Sequential must be repeated at least once, got {times}")
        return Sequential(*list(self) * times)

    __rmul__ = __mul__

    def __imul__(self, times: int) -> Self:
        return self.extend(list(self * times)[len(self) :])


class ModuleList(_ModuleSequence):
    """A list of modules. Unlike a Python list, it shows their parameters to the model that holds it."""

    def __init__(self, modules: Iterable[Module] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.extend(modules)

    def _sliced(self, entries: list[tuple[str, Module]]) -> Self:
        return type(self)([module for _, module in entries])

    def __add__(self, other: Iterable[Module]) -> ModuleList:
        return ModuleList([*self, *other])

    def __repr__(self) -> str:
        lines, first = [], 0
        for text, run in groupby(map(repr, self)):
            count = len(list(run))
            last = first + count - 1
            lines.append(f"({first}): {text}" if count == 1 else f"({first}-{last}): {count} x {text}")
            first += count
        return describe_block(type(self).__name__, "", lines)


class ModuleDict(Module):
    """A dict of modules. Unlike a Python dict, it shows their parameters to the model that holds it."""

    def __init__(self, modules: _NamedModules | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def __len__(self) -> int:
        return len(self._modules)

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __contains__(self, key: object) -> bool:
        return key in self._modules

    def __getitem__(self, key: str) -> Module:
        module: Module = self._modules[key]
        return module

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def __delitem__(self, key: str) -> None:
        del self._modules[key]

    def keys(self) -> KeysView[str]:
        """Return the names, in the order that they were added."""
        return self._modules.keys()

    def values(self) -> ValuesView[Module]:
        """Return the modules."""
        return self._modules.values()

    def items(self) -> ItemsView[str, Module]:
        """Return the (name, module) pairs."""
        return self._modules.items()

    def pop(self, key: str) -> Module:
        """Remove and return the module named `key`."""
        module = self[key]
        del self[key]
        return module

    def clear(self) -> None:
        """Remove every module."""
        self._modules.clear()

    def update(self, modules: _NamedModules) -> None:
        """Add or replace modules, from a mapping or from (name, module) pairs."""
        for key, module in dict(modules).items():
            self[key] = module


class ParameterList(Module):
    """A list of parameters that the model holding it can see. A plain tensor becomes a Parameter."""

    def __init__(self, values: Iterable[Any] | None = None) -> None:
        super().__init__()
        self._size = 0
        if values is not None:
            self.extend(values)

    def _store(self, position: int, value: Any) -> None:
        setattr(self, str(position), _as_parameter(value))

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Any]:
        return (getattr(self, str(position)) for position in range(len(self)))

    def __getitem__(self, index: SupportsIndex | slice) -> Any:
        if isinstance(index, slice):
            return type(self)(list(self)[index])
        return getattr(self, str(_position(self, index)))

    def __setitem__(self, index: SupportsIndex, value: Any) -> None:
        self._store(_position(self, index), value)

    def __iadd__(self, values: Iterable[Any]) -> Self:
        return self.extend(values)

    def append(self, value: Any) -> Self:
        """Add `value` at the end."""
        self._store(self._size, value)
        self._size += 1
        return self

    def extend(self, values: Iterable[Any]) -> Self:
        """Add each of `values` at the end."""
        if isinstance(values, Tensor) or not isinstance(values, Iterable):
            raise TypeError(f"ParameterList expected a list of parameters, got {type(values).__name__}")
        for value in list(values):
            self.append(value)
        return self

    def extra_repr(self) -> str:
        """List each item's dtype and shape."""
        return "\n".join(f"  ({position}): {_summary(value)}" for position, value in enumerate(self))


class ParameterDict(Module):
    """A dict of parameters that the model holding it can see. A plain tensor becomes a Parameter.

    As in PyTorch, the entries of a plain `dict` are added in the order of their sorted keys.
    """

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, _as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        del self._keys[key]
        delattr(self, key)

    def keys(self) -> KeysView[str]:
        """Return the names."""
        return self._keys.keys()

    def values(self) -> Iterator[Any]:
        """Yield the parameters."""
        return (self[key] for key in self)

    def items(self) -> Iterator[tuple[str, Any]]:
        """Yield the (name, parameter) pairs."""
        return ((key, self[key]) for key in self)

    def get(self, key: str, default: Any = None) -> Any:
        """Return the parameter named `key`, or `default` if there is none."""
        return self[key] if key in self else default  # noqa: SIM401

    def pop(self, key: str) -> Any:
        """Remove and return the parameter named `key`."""
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        """Remove every parameter."""
        for key in list(self):
            del self[key]

    def update(self, parameters: Any) -> None:
        """Add or replace parameters, from a mapping or from (name, parameter) pairs."""
        entries = dict(parameters)
        is_sorted = isinstance(parameters, Mapping) and not isinstance(parameters, OrderedDict)
        for key in sorted(entries) if is_sorted else entries:
            self[key] = entries[key]

    def extra_repr(self) -> str:
        """List each item's type and shape."""
        return "\n".join(f"  ({key}): {_summary(value, Tensor.type)}" for key, value in self.items())


def _as_parameter(value: Any) -> Any:
    return Parameter(value) if isinstance(value, Tensor) and not isinstance(value, Parameter) else value


def _summary(value: object, kind: Callable[[Tensor], object] = operator.attrgetter("dtype")) -> str:
    if not isinstance(value, Tensor):
        return f"Object of type: {type(value).__name__}"
    return f"Parameter containing: [{kind(value)} of size {'x'.join(map(str, value.shape))}]"
