"""Making `import torch` give inbook."""

from __future__ import annotations

import importlib
import importlib.util
import pkgutil
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from inbook.core.missing import lacking

_PACKAGES = {"torch": "inbook", "torchvision": "inbook.vision"}


def _our_name(name: str) -> str:
    package, dot, rest = name.partition(".")
    return _PACKAGES[package] + dot + rest


def _versions() -> ModuleType:
    return importlib.import_module("inbook._alias_versions")  # importlib.metadata is slow to import


class _Aliases:
    """A finder and a loader. importlib.abc, which has their base classes, is slow to import."""

    def create_module(self, spec: ModuleSpec) -> None:
        pass

    def find_spec(self, fullname: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if fullname.partition(".")[0] not in _PACKAGES:
            return None
        ours = _our_name(fullname)
        if ours not in sys.modules and importlib.util.find_spec(ours) is None:
            parent, _, child = ours.rpartition(".")
            package = sys.modules[parent]
            siblings = {module.name for module in pkgutil.iter_modules(package.__path__)}
            advice = lacking(parent, child, siblings.intersection(getattr(package, "__all__", siblings)))
            raise ModuleNotFoundError(f"No module named {fullname!r}: {advice}", name=fullname)
        return ModuleSpec(fullname, self)  # type: ignore[arg-type]

    def exec_module(self, module: ModuleType) -> None:
        # An import gives whatever it then finds in sys.modules, so there is only ever one of each module.
        name = module.__name__
        ours = sys.modules[name] = importlib.import_module(_our_name(name))
        if name in _PACKAGES:
            vars(ours)["__version__"] = _versions().VERSIONS[name]

    def find_distributions(self, context: Any = None) -> Any:
        return _versions().distributions(context and context.name)


_ALIASES = _Aliases()


def alias_torch() -> None:
    """Make `torch` and `torchvision`, with their submodules, mean inbook for the rest of this process.

    Call it before anything imports PyTorch. Helper files that say `import torch` then need no editing.
    `__version__` becomes that of the PyTorch that inbook follows, such as "2.13.0+inbook".
    """
    for name, ours in _PACKAGES.items():
        if (module := sys.modules.get(name)) is not None and module.__name__ != ours:
            raise RuntimeError(
                f"alias_torch: the real {name} is already imported. Restart Python (in a notebook, the "
                "kernel), and call inbook.alias_torch() before any other import"
            )
    if _ALIASES not in sys.meta_path:
        sys.meta_path.insert(0, _ALIASES)
    importlib.import_module("torch")  # libraries look in sys.modules to learn whether tensors may come
