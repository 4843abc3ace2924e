"""Fused updates of many tensors; see optimisers.c and clipping.c in kernels/cpu/typed for the operands."""

import functools

from inbook.core import dtypes
from inbook.core.layout import Layout, contiguous
from inbook.core.op import Call, Kind, Op
from inbook.ops.arguments import check_floating

SETTINGS, SLOTS = 8, 6
SKIP = SETTINGS - 1  # the last setting, which is None or a tensor of one float64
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
            if given and given.on_gpu is not parameter.on_gpu:  # the plan lets one value on the CPU through
                raise RuntimeError("a parameter has a gradient or state on another device")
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


SGD, ADAM, RMSPROP, ADAGRAD, ADADELTA = map(update_op, ("sgd", "adam", "rmsprop", "adagrad", "adadelta"))


def _infer_clip(limit: Layout, *gradients: Layout) -> Call:
    promoted = functools.reduce(dtypes.promote_types, (each.dtype for each in gradients))
    norm = contiguous(dtypes.working_dtype(promoted), ())
    for each in gradients:
        check_floating("gradient", each)
    read = [None, *(each.like(norm.dtype) for each in gradients)]
    sizes = [len(gradients), *(each.numel for each in gradients)]
    return Call(f"clip_norm_{norm.dtype.name}", [norm], read, (), sizes, [norm.like(promoted)])


CLIP_NORM = Op(
    "clip_grad_norm_", Kind.UPDATE, "limit# *gradients", infer=_infer_clip, writes=lambda place: place > 0
)
