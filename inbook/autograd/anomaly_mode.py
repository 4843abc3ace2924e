"""Stopping backward at the first gradient that is NaN."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from inbook.core.node import Node
from inbook.core.op import Patch
from inbook.core.source import LayerNames, describe_source

is_on = False  # for every thread


def check_gradients(node: Node, results: Any, positions: Sequence[int]) -> None:
    for position in positions:
        result = results[position]
        gradient = result.values if isinstance(result, Patch) else result
        if gradient is not None and gradient.isnan().any():
            maker, source = node.origin
            lines = [
                f"Function '{node.printed}' returned nan values in its {position}th output.",
                f"  it is the backward of {maker} at {describe_source(source)}",
                *(f"  in layer {path} ({kind})" for path, kind in LayerNames()(node.scope)[-1:] if path),
            ]
            raise RuntimeError("\n".join(lines))


class set_detect_anomaly:
    """Make backward raise at the first NaN gradient, and name the forward line that it belongs to.

    It takes effect at once. As a `with` block, it lasts only for the block's length. Every op records its
    line anyway, so the check for NaN is all that there is to switch: `check_nan=False` leaves it off.
    """

    def __init__(self, mode: bool, check_nan: bool = True) -> None:
        global is_on
        self._outer, is_on = is_on, bool(mode and check_nan)

    def __enter__(self) -> None:
        pass

    def __exit__(self, *_: object) -> None:
        global is_on
        is_on = self._outer


class detect_anomaly:
    """A `with` block in which `set_detect_anomaly` is on."""

    def __init__(self, check_nan: bool = True) -> None:
        self._check_nan = check_nan

    def __enter__(self) -> None:
        self._switch = set_detect_anomaly(True, self._check_nan)

    def __exit__(self, *_: object) -> None:
        self._switch.__exit__()
