"""What transforms have in common, and the transforms that are made of others."""

from __future__ import annotations

import inspect
import random
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import inbook
from inbook.nn import Module

Step: TypeAlias = Callable[..., Any]


class Transform(Module):
    """Draws its random choices, then applies them. With the two apart, v2 can treat several images alike."""

    def _draw(self, img: Any) -> Any:
        return None

    def _change(self, img: Any, drawn: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define forward(self, img)")

    def forward(self, img: Any) -> Any:
        """Return the transformed image."""
        return self._change(img, self._draw(img))

    def extra_repr(self) -> str:
        """The constructor's arguments."""
        given = {name: getattr(self, name, ...) for name in inspect.signature(type(self).__init__).parameters}
        shown = {name: value for name, value in given.items() if not (value is ... or callable(value))}
        if not shown.get("inplace", True):
            del shown["inplace"]
        return ", ".join(f"{name}={getattr(value, 'value', value)}" for name, value in shown.items())


class Sometimes(Transform):
    """A transform that acts with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = _probability(p)

    def _draw(self, img: Any) -> Any:
        return bool(inbook.rand(1, device="cpu") < self.p)


def _probability(p: float) -> float:
    if not 0 <= p <= 1:
        raise ValueError(f"p is a probability, from 0 to 1, but got {p}")
    return p


def uniform(low: float, high: float) -> float:
    """One draw, in float32 as torchvision's are."""
    return float(inbook.empty(1, device="cpu").uniform_(low, high))


def below(count: int) -> int:
    """One draw from `range(count)`."""
    return int(inbook.randint(0, count, (1,), device="cpu"))


def checked_step(step: Step) -> Step:
    if isinstance(step, type) and step.__module__.startswith(__package__):
        raise TypeError(f"{step.__name__} is a class. Call it to make a transform: {step.__name__}()")
    return step


class Compose(Transform):
    """Applies `transforms` one after the other."""

    def __init__(self, transforms: Sequence[Step]) -> None:
        super().__init__()
        if not hasattr(transforms, "__iter__"):
            raise TypeError(f"transforms must be a list of transforms, but got {type(transforms).__name__}")
        self.transforms = transforms

    def _steps(self) -> Sequence[Step]:
        return self.transforms

    def forward(self, img: Any) -> Any:
        """Return the transformed image."""
        for step in self._steps():
            img = checked_step(step)(img)
        return img

    def __repr__(self) -> str:
        steps = "".join(f"    {transform}\n" for transform in self.transforms)
        chances = f"    p={self.p}\n" if hasattr(self, "p") else ""
        return f"{type(self).__name__}(\n{chances}{steps})"


class RandomApply(Compose):
    """Applies all of `transforms` with probability `p`, and otherwise none."""

    def __init__(self, transforms: Sequence[Step], p: float = 0.5) -> None:
        super().__init__(transforms)
        self.p = _probability(p)

    def _steps(self) -> Sequence[Step]:
        return super()._steps() if inbook.rand(1, device="cpu") < self.p else ()


class RandomChoice(Compose):
    """Applies one of `transforms`, which Python's `random` picks with the weights `p`."""

    def __init__(self, transforms: Sequence[Step], p: Sequence[float] | None = None) -> None:
        super().__init__(transforms)
        if p is not None and len(p) != len(transforms):
            raise ValueError(f"p has {len(p)} weights for {len(transforms)} transforms")
        self.p = p

    def _steps(self) -> Sequence[Step]:
        return random.choices(self.transforms, self.p)


class Lambda(Transform):
    """Applies the function `lambd`."""

    def __init__(self, lambd: Step) -> None:
        super().__init__()
        if not callable(lambd):
            raise TypeError(f"Lambda takes a function, but got {type(lambd).__name__}")
        self.lambd = lambd

    def _change(self, img: Any, drawn: None) -> Any:
        return self.lambd(img)
