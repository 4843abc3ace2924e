"""Tools around training. `inbook.utils.data` feeds a model with batches."""

from inbook.utils import data

__all__ = ["data"]
