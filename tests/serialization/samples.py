"""Objects to save, and a way to compare what comes back."""

import argparse
import datetime
import io
import math
import pathlib
import types
from collections import Counter, OrderedDict, defaultdict, deque

import numpy as np
import torch

import inbook

DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "bfloat16", "float32", "float64")


def everything(library):
    """One of each kind of value. version_1.safetensors holds this, so it must not change."""
    grid = library.arange(12.0).reshape(3, 4)
    return {
        "dtypes": OrderedDict((name, grid.to(getattr(library, name))) for name in DTYPES),
        "shapes": [library.tensor(2.5), library.zeros(0, 3), grid.t(), grid[1:, ::2], grid[0].expand(2, 4)],
        "learnt": (
            library.nn.Parameter(library.ones(2)),
            library.nn.Parameter(library.ones(1), requires_grad=False),
            library.ones(2, requires_grad=True),
        ),
        "keys": {0: "int", "0": "str", (1, "a"): "tuple", None: "none", 2.5: "float", True: "bool"},
        "numbers": [0, -1, 2**63, -(7**99), 1.0, -0.0, 5e-324, math.inf, -math.inf, math.nan, 1 + 2j, False],
        "text": ["", "naïve 😀", b"", b"\x00\xff", bytearray(b"ab")],
        "containers": [(), [], {}, {1, 2}, frozenset({(3, 4)}), deque([1], 5), Counter([30, 30, 80])],
        "tallies": [defaultdict(list, loss=[0.5]), defaultdict(int), defaultdict()],
        "settings": [argparse.Namespace(lr=0.1), types.SimpleNamespace(depth=3), pathlib.Path("runs/a")],
        "spans": [range(1, 9, 2), slice(None, 3)],
        "times": [
            datetime.datetime(2020, 1, 2, 3, 4, 5, 6),
            datetime.date(2020, 1, 2),
            datetime.timedelta(1, 2),
        ],
        "ours": [library.bfloat16, library.Size([2, 3]), library.device("cpu"), library.device("cuda:1")],
        "arrays": [
            np.arange(6, dtype=np.uint32).reshape(2, 3).T,
            np.array(1.5),
            np.zeros((0, 2), np.int16),
            np.array(["cat", "ox"]),
            np.array(["cat", "ox"], object),
            np.array([1j]),
        ],
        "scalars": [np.float64(0.1), np.float32(0.1), np.int64(-3), np.True_, np.str_("a")],
    }


def described(value):
    """Plain Python that is equal only if types, orders and bits are, whichever library made the value."""
    kind = type(value).__name__
    if isinstance(value, inbook.Tensor | torch.Tensor):
        return kind, str(value.dtype), tuple(value.shape), value.requires_grad, repr(value.tolist())
    if isinstance(value, np.ndarray):
        return kind, value.dtype.str, value.shape, value.flags.writeable, value.tolist()
    if isinstance(value, dict):
        pairs = [(described(key), described(item)) for key, item in value.items()]
        return kind, getattr(value, "default_factory", None), pairs
    if isinstance(value, list | tuple):
        return kind, [described(item) for item in value]
    return kind, repr(value)


def saved(value, library=inbook, **options):
    file = io.BytesIO()
    library.save(value, file, **options)
    return file.getvalue()


def loaded(content, **options):
    return inbook.load(io.BytesIO(content), **options)
