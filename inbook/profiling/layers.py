"""Names the modules in a scope. A loop may make new ones at every step, so nothing here grows with it."""

from __future__ import annotations

import weakref
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from inbook.core.source import LayerNames
from inbook.core.state import Scope

MOST_REMEMBERED = 8192


class Layer(NamedTuple):
    model: int  # the number of the outermost module
    path: str
    kind: str


class Layers:
    def __init__(self) -> None:
        self._models: list[tuple[weakref.ref[Any], str]] = []
        self._variables: dict[int, str] = {}
        self._nested: set[int] = set()  # the models that have called other modules
        # By the identities of a scope's references, which are kept so that those stay their own.
        self._known: dict[tuple[int, ...], tuple[object, tuple[Layer, ...]]] = {}
        self._index: tuple[object, LayerNames] = None, LayerNames()

    def of(self, scope: Scope) -> tuple[Layer, ...]:
        """Outermost first."""
        if scope is None:
            return ()
        calls = calls_in(scope)
        key = tuple([id(call[0]) for call in calls])
        if key not in self._known:
            if len(self._known) >= MOST_REMEMBERED:
                self._known.clear()
                self._index = None, LayerNames()
            root = calls[0][0]
            if self._index[0] is not root:
                self._index = root, LayerNames()
            names = self._index[1](scope)
            model = self._number(root, names[0][1])
            if len(names) > 1:
                self._nested.add(model)
            self._known[key] = calls, tuple(Layer(model, *name) for name in names)
        return self._known[key][1]

    def _number(self, root: weakref.ref[Any], kind: str) -> int:
        """A model takes the place of one of its class that is gone."""
        models = self._models
        same = [at for at, each in enumerate(models) if each[0] is root]
        gone = (at for at, each in enumerate(models) if each[1] == kind and each[0]() is None)
        number = same[0] if same else next(gone, len(models))
        models[number : number + 1] = [(root, kind)]
        return number

    def take_names(self, variables: Mapping[str, object]) -> None:
        names = {id(value): name for name, value in variables.items() if value is not None}
        self._variables = {
            at: names[key] for at, x in enumerate(self._models) if (key := id(x[0]())) in names
        }

    def labels(self) -> dict[Layer, str]:
        """A model goes by its variable or its class. With several, layers' paths start with that."""
        seen = Counter[str]()
        models = []
        for number, (_, kind) in enumerate(self._models):
            name = self._variables.get(number, kind)
            seen[name] += 1
            models.append(name if seen[name] == 1 else f"{name}#{seen[name]}")
        return _Labels(models, len(self._nested) > 1)


class _Labels(dict[Layer, str]):
    def __init__(self, models: list[str], are_several: bool) -> None:
        self._models, self._are_several = models, are_several

    def __missing__(self, layer: Layer) -> str:
        model = self._models[layer.model]
        return f"{model}.{layer.path}" if layer.path and self._are_several else layer.path or model


def calls_in(scope: Scope) -> list[Any]:
    """The scope of each running module, outermost first. Each call of a module makes a new one."""
    calls = []
    while scope:
        calls.append(scope)
        scope = scope[2]
    return calls[::-1]
