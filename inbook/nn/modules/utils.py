"""Small things that several families of layers share."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import TypeAlias

from inbook.core.devices import device
from inbook.ops.images import Sizes as Sizes

Device: TypeAlias = device | str


def per_dimension(sizes: Sizes, rank: int) -> tuple[int, ...]:
    """Spell out `sizes` as a tuple."""
    return tuple(sizes) if isinstance(sizes, Iterable) else (sizes,) * rank


def describe_settings(layer: object, *names: str) -> str:
    """Write the named attributes of `layer` as keyword arguments."""
    return ", ".join(f"{name}={getattr(layer, name)}" for name in names)


def describe_changes(layer: object, **defaults: object) -> str:
    """Write the attributes of `layer` that differ from `defaults`, each after a comma."""
    changed = (name for name, default in defaults.items() if getattr(layer, name) != default)
    return "".join(f", {describe_settings(layer, name)}" for name in changed)


def describe_block(title: str, settings: str, children: list[str]) -> str:
    """Write `title(settings)`, or an indented block if that takes more than a line."""
    if not children and "\n" not in settings:
        return f"{title}({settings})"
    body = "\n".join([settings, *children] if settings else children)
    return f"{title}(\n  " + body.replace("\n", "\n  ") + "\n)"


# Hand-written layers import these, so they keep PyTorch's names.
_single, _pair, _triple, _quadruple = (functools.partial(per_dimension, rank=rank) for rank in (1, 2, 3, 4))
