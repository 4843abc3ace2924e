"""Errors that say where they happened, and where each operand came from."""

import warnings
from typing import TypeVar

from inbook.core.source import LayerNames, calling_frame, describe_source
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase

E = TypeVar("E", bound=BaseException)

MOST_OPERANDS_SHOWN = 8


class BadIndexError(IndexError, RuntimeError):
    """An index is out of range. PyTorch raises either class for that, depending on the op."""


def type_name(value: object) -> str:
    kind = type(value)
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def explained(error: E, /, **operands: object) -> E:
    """Add the running layer, and the line that made each tensor, to an error's message."""
    lines = [str(error)]
    vars(error)["is_explained"] = True
    if layers := LayerNames()(current.state.scope):
        path, kind = layers[-1]
        lines.append(f"  in layer {path} ({kind})" if path else f"  in {kind}")
    tensors = [(name, value) for name, value in operands.items() if isinstance(value, TensorBase)]
    for name, tensor in tensors[:MOST_OPERANDS_SHOWN]:
        layout, (maker, source) = tensor._array.layout, tensor._origin
        lines.append(
            f"  {name}: {layout.shape} {layout.dtype.name}, made by {maker} at {describe_source(source)}"
        )
    error.args = ("\n".join(lines),)
    return error


def name_the_layer(error: BaseException) -> None:
    """Explain an error that Python itself raised inside a layer."""
    if not getattr(error, "is_explained", False) and len(error.args) == 1:
        explained(error)


def warn(message: str) -> None:
    """Warn at the user's line, however deep inside inbook this is."""
    frame = calling_frame()
    registry = frame.f_globals.setdefault("__warningregistry__", {})
    warnings.warn_explicit(message, UserWarning, frame.f_code.co_filename, frame.f_lineno, registry=registry)


def is_pytorchs(value: object) -> bool:
    """Whether this is a tensor or dtype of the real PyTorch's."""
    return any(kind.__module__ == "torch" for kind in type(value).__mro__)


def not_a_tensor(function: str, name: str, value: object, wanted: str = "a Tensor") -> TypeError:
    mend = ""
    if is_pytorchs(value):
        mend = (
            ", which is PyTorch's; convert it with inbook.from_dlpack(x.detach()) or through NumPy, or call "
            "inbook.alias_torch() before anything imports torch, so that all code makes inbook's tensors"
        )
    elif isinstance(value, tuple) and hasattr(value, "indices"):
        mend = ", a pair of values and indices; pick .values or .indices"
    elif isinstance(value, tuple | list) and any(isinstance(item, TensorBase) for item in value):
        mend = "; pick one of its tensors, or join them with inbook.stack"
    elif isinstance(value, tuple | list) or (
        hasattr(value, "__array__") and not isinstance(value, TensorBase)
    ):
        mend = "; convert it with inbook.tensor(...)"
    elif value is None:
        mend = "; did a function leave out its return?"
    return explained(TypeError(f"{function}: {name} must be {wanted}, got {type_name(value)}{mend}"))


def require_tensor(function: str, /, **operands: object) -> None:
    for name, value in operands.items():
        if not isinstance(value, TensorBase):
            raise not_a_tensor(function, name, value)
