"""The user's names and lines for the modules and parameters that a run meets."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from inbook._tensor import Tensor
from inbook.core.errors import where_built
from inbook.core.source import Source, locate, place_and_text
from inbook.core.state import Scope
from inbook.diagnose.evidence import Site
from inbook.diagnose.record import Place
from inbook.graph.undoing import is_lazy
from inbook.nn import Module, ModuleDict, ParameterDict

_BOOKKEEPING = frozenset(vars(Module()))
_DEEPEST_NEST = 3


class Home(NamedTuple):
    """Where a module or a tensor was found."""

    name: str
    model: str
    owner: Module | None  # of a tensor
    kind: Literal["registered", "unregistered", "loose"]
    is_watched: bool
    is_optional: bool = False


def is_built_in(kind: type) -> bool:
    return kind.__module__.startswith("inbook.nn.")


def _joined(prefix: str, name: str) -> str:
    return f"{prefix}.{name}" if prefix else name


def _held(name: str, value: object, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """The modules and tensors in an attribute, or in its lists and dicts."""
    if isinstance(value, Module | Tensor):
        yield name, value
    elif isinstance(value, list | tuple | dict) and depth < _DEEPEST_NEST:
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            if not isinstance(part, Module | Tensor | list | tuple | dict | None) and not callable(part):
                return  # data, perhaps a great deal of it
            yield from _held(f"{name}[{key!r}]", part, depth + 1)


class Names:
    def __init__(self, subjects: Sequence[Module | Tensor], variables: Mapping[str, Any]) -> None:
        self.variables = {
            id(value): (weakref.ref(value), name)
            for name, value in reversed(list(variables.items()))
            if isinstance(value, Module | Tensor)
        }
        self.subjects = subjects
        self.modules: weakref.WeakKeyDictionary[Module, Home] = weakref.WeakKeyDictionary()
        self.members: dict[int, tuple[weakref.ref[Tensor], Home]] = {}  # parameters and buffers, by id
        self.newcomers: list[Tensor] = []  # parameters that the ledger has yet to take on
        self._places: dict[tuple[int, int], tuple[Source, Place]] = {}
        models = [self.variable(each) or type(each).__name__ for each in subjects if isinstance(each, Module)]
        self._models = [
            f"{name} {at + 1}" if models.count(name) > 1 else name for at, name in enumerate(models)
        ]
        self.title = ", ".join(self._models) or "tensors"
        self.look_again()

    def variable(self, value: object) -> str:
        reference, name = self.variables.get(id(value), (None, ""))
        return name if reference and reference() is value else ""

    def look_again(self) -> None:
        """Lazy layers get their parameters, and heads are replaced, while a run lasts."""
        models = [each for each in self.subjects if isinstance(each, Module)]
        for name, model in zip(self._models, models, strict=True):
            # "model.2" reads better than a bare "2".
            prefix = name if len(models) > 1 or "0" in model._modules else ""
            self._adopt(model, Home(prefix, name, None, "registered", True), set())
        for number, tensor in enumerate(self.subjects):
            if isinstance(tensor, Tensor):
                self._add(tensor, Home(self.variable(tensor) or f"tensor {number}", "", None, "loose", True))

    def _adopt(self, module: Module, home: Home, seen: set[int]) -> None:
        if id(module) in seen:
            return
        seen.add(id(module))
        self.modules.setdefault(module, home)
        inner = home._replace(is_optional=home.is_optional or isinstance(module, ModuleDict | ParameterDict))
        for name, tensor in (*module._parameters.items(), *module._buffers.items()):
            if tensor is not None and not is_lazy(tensor):
                self._add(
                    tensor,
                    inner._replace(name=_joined(home.name, name), owner=module),
                    name in module._parameters,
                )
        for name, child in module._modules.items():
            if child is not None:
                self._adopt(child, inner._replace(name=_joined(home.name, name)), seen)
        registered = (module._parameters, module._buffers, module._modules)
        for attribute, value in () if is_built_in(type(module)) else vars(module).items():
            if attribute in _BOOKKEEPING or any(attribute in members for members in registered):
                continue
            for name, held in _held(attribute, value):
                stray = inner._replace(name=_joined(home.name, name), owner=module, kind="unregistered")
                if isinstance(held, Module):
                    self._adopt(held, stray, seen)
                elif held.is_leaf:
                    self._add(held, stray, held.requires_grad)

    def _add(self, tensor: Tensor, home: Home, is_parameter: bool = True) -> None:
        if self.home_of(tensor) is None:
            self.members[id(tensor)] = weakref.ref(tensor), home
            if is_parameter:
                self.newcomers.append(tensor)

    def home_of(self, tensor: Tensor) -> Home | None:
        reference, home = self.members.get(id(tensor), (None, None))
        return home if reference and reference() is tensor else None

    def adopt_loose(self, tensor: Tensor) -> None:
        name = self.variable(tensor) or f"a tensor of shape {tuple(tensor.shape)}"
        self._add(tensor, Home(name, "", None, "loose", False))

    def meet(self, module: Module, outer: Home | None = None) -> Home:
        """A module's home. One that no watched model holds goes by its variable or its class."""
        if module not in self.modules and (module._parameters or module._modules):
            self.look_again()
        if module not in self.modules:
            name = self.variable(module) or type(module).__name__
            if outer is None:
                self._adopt(module, Home(name, name, None, "registered", False), set())
            else:
                self._adopt(
                    module, outer._replace(name=_joined(outer.name, f"<{name}>"), kind="unregistered"), set()
                )
        return self.modules[module]

    def _home_in(self, scope: Scope) -> Home | None:
        if scope is None:
            return None
        if (module := scope[0]()) is None:  # made for the one call
            outer = self._home_in(scope[2]) or Home("", "", None, "loose", False)
            return outer._replace(name=_joined(outer.name, f"<{scope[1].__name__}>"))
        return self.modules.get(module) or self.meet(module, self._home_in(scope[2]))

    def place(self, source: Source) -> Place:
        key = id(source[0]), source[1]  # a code object is slow to hash
        if key not in self._places:
            filename, lineno, _ = locate(source)
            self._places[key] = source, Place(filename, lineno, *place_and_text(source, os.path.basename))
        return self._places[key][1]

    def built(self, thing: object) -> Place | None:
        source = where_built(thing)
        return source and self.place(source)

    def site(self, source: Source, scope: Scope) -> Site:
        home = self._home_in(scope)
        if scope is None or home is None:
            return Site(self.place(source))
        reference, kind, outer = scope
        built = self.built(reference()) if is_built_in(kind) else None
        return Site(
            self.place(source), home.name, kind.__name__, built, bool(outer and is_built_in(outer[1]))
        )
