"""The optimisers' fused updates; see kernels/cpu/typed/optimisers.c for the order of the operands."""

import functools

from inbook.core import dtypes
from inbook.core.layout import Layout, contiguous
from inbook.core.op import Call, Kind, Op

SETTINGS, SLOTS = 8, 6
_GRADIENT_SLOT, _STEP_SLOT = 1, 2
_STEP = contiguous(dtypes.float32, ())


def _infer(kernel: str, *layouts: Layout | None) -> Call:
    groups = [layouts[start : start + SLOTS] for start in range(SETTINGS, len(layouts), SLOTS)]
    parameters = [group[0] for group in groups if group[0]]
    working = dtypes.float64 if any(each.dtype is dtypes.float64 for each in parameters) else dtypes.float32
    read: list[Layout | None] = [None] * SETTINGS
    for parameter, group in zip(parameters, groups, strict=True):
        wanted = [_STEP if slot == _STEP_SLOT else parameter.like(working) for slot in range(SLOTS)]
        for given, needed in zip(group, wanted, strict=True):
            if given and (given.shape != needed.shape or given.is_number):
                raise RuntimeError(
                    f"a parameter of shape {parameter.shape} has a gradient or state of shape {given.shape}"
                )
        read += wanted
    return Call(
        f"{kernel}_{working.name}", [], read, (), [len(parameters), *(each.numel for each in parameters)]
    )


def _is_written(place: int) -> bool:
    return place >= SETTINGS and (place - SETTINGS) % SLOTS != _GRADIENT_SLOT


def update_op(name: str) -> Op:
    return Op(
        name,
        Kind.UPDATE,
        "*operands?#",
        outputs="",
        infer=functools.partial(_infer, name),
        writes=_is_written,
    )


SGD, ADAM, RMSPROP, ADAGRAD = map(update_op, ("sgd", "adam", "rmsprop", "adagrad"))
