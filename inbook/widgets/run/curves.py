"""A run's curves, cut down to what can be drawn, and sorted into charts."""

import re
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from inbook.diagnose.record import Curve, Record

LOSS_CHART, RATE_CHART = "loss", "learning rate"
_SPLIT = r"(?:train(?:ing)?|val(?:id(?:ation)?)?|test|eval|dev)"
_AFFIX = re.compile(rf"^{_SPLIT}[ _/.-]+(?=.)|(?<=.)[ _/.-]+{_SPLIT}$", re.IGNORECASE)

# A row for each bucket of points: its first step; the mean, least and greatest of its finite numbers;
# and their sum if any number is not finite (so NaN or an infinity), or else zero.
Buckets: TypeAlias = NDArray[np.float64]


class Key(NamedTuple):
    chart: str
    name: str
    kind: str  # "loss", "metric" or "rate"


def curves_of(record: Record) -> Iterator[tuple[Key, Curve]]:
    """`val_loss` shares a chart with the losses, and `val_accuracy` with `train_accuracy`."""
    for name, curve in record.losses.items():
        yield Key(LOSS_CHART, name, "loss"), curve
    for name, curve in record.metrics.items():
        yield Key(_AFFIX.sub("", name), name, "metric"), curve
    for name, curve in record.rates.items():
        yield Key(RATE_CHART, name, "rate"), curve


def bucket_width(curve: Curve, most: int) -> int:
    """A power of two, so that a growing curve's buckets seldom change."""
    return 1 << (max(len(curve.values) - 1, 0) // most).bit_length()


def buckets(curve: Curve, width: int, start: int = 0) -> Buckets:
    """The points from `start` on, `width` to a bucket. A spike or a NaN survives."""
    values, steps = np.array(curve.values[start:]), np.array(curve.steps[start::width])
    edges, is_finite = np.arange(0, len(values), width), np.isfinite(values)
    finite = np.where(is_finite, values, np.nan)
    with np.errstate(all="ignore"):
        counts = np.add.reduceat(is_finite, edges, dtype=float)
        means = np.add.reduceat(np.where(is_finite, values, 0), edges) / counts
        broken = np.add.reduceat(np.where(is_finite, 0, values), edges)
        return np.column_stack(
            [steps, means, np.fmin.reduceat(finite, edges), np.fmax.reduceat(finite, edges), broken]
        )


class Sketch(NamedTuple):
    """As much of a run as it takes to lay it over another."""

    title: str
    optimizers: str
    steps: int
    curves: dict[Key, Buckets]

    @classmethod
    def of(cls, record: Record, most: int = 1024) -> "Sketch":
        curves = {
            key: buckets(each, bucket_width(each, most)) for key, each in curves_of(record) if each.values
        }
        return cls(record.title, record.optimizers, record.steps, curves)

    @property
    def label(self) -> str:
        return " · ".join(filter(None, (self.title, self.optimizers)))
