"""Errors that say where they happened, and where each operand came from."""

import functools
import inspect
import warnings
import weakref
from typing import TypeVar

from inbook.core.clash import Clash, clash_of
from inbook.core.explanation import Explanation, Layer, Operand, Place, explanation_of
from inbook.core.source import LayerNames, Source, calling_frame, calling_source, place_and_text
from inbook.core.state import current
from inbook.core.tensor_base import TensorBase
from inbook.core.tracebacks import shorten_when_shown

E = TypeVar("E", bound=BaseException)

MOST_OPERANDS_SHOWN = 8

_BUILT_AT: dict[int, tuple[weakref.ref[object], Source]] = {}  # by the module's id


class BadIndexError(IndexError, RuntimeError):
    """An index is out of range. PyTorch raises either class for that, depending on the op."""


def type_name(value: object) -> str:
    kind = type(value)
    return kind.__name__ if kind.__module__ == "builtins" else f"{kind.__module__}.{kind.__qualname__}"


def note_where_built(module: object) -> None:
    # Kept beside the module, since code can't be pickled. The callback is C, so it can't swallow Ctrl-C.
    forget = functools.partial(_BUILT_AT.pop, id(module))
    _BUILT_AT[id(module)] = weakref.ref(module, forget), calling_source()


def where_built(module: object) -> Source | None:
    """None for a module that was copied or unpickled."""
    return _BUILT_AT.get(id(module), (None, None))[1]


def _variables() -> dict[int, str]:
    """The names that the calling code has for tensors, by the tensors' ids."""
    frame = calling_frame()
    code, local = frame.f_code, frame.f_locals
    mentioned = *code.co_names, *code.co_freevars, *code.co_cellvars, *code.co_varnames
    values = ((name, local.get(name, frame.f_globals.get(name))) for name in mentioned)
    names = {id(value): name for name, value in values if isinstance(value, TensorBase)}
    if code.co_flags & inspect.CO_OPTIMIZED and isinstance(local, dict):
        local.clear()  # before Python 3.13 this is a snapshot, which would keep the locals alive
    return names


def _described(operands: dict[str, object], clash: Clash | None) -> tuple[Operand, ...]:
    tensors = {name: value for name, value in operands.items() if isinstance(value, TensorBase)}
    if clash and len(tensors) > MOST_OPERANDS_SHOWN:
        tensors = {row.name: tensors[row.name] for row in clash.lineup.rows if row.name in tensors}
    variables = _variables() if clash else {}
    described = []
    for name, tensor in list(tensors.items())[:MOST_OPERANDS_SHOWN]:
        layout, (maker, source) = tensor._array.layout, tensor._origin
        variable, place = variables.get(id(tensor), name), Place(*place_and_text(source))
        described.append(Operand(name, variable, layout.shape, layout.dtype.name, maker, place))
    return tuple(described)


def _is_built_in(module: object) -> bool:
    """Whether its `forward` is inbook's, so that its constructor's arguments say what it expects."""
    return str(getattr(getattr(module, "forward", None), "__module__", "")).startswith("inbook.")


def explained(error: E, clash: Clash | None = None, /, **operands: object) -> E:
    """Add the running layer, the line that made each tensor, and any clash of shapes to the message."""
    scope, layer, clash = current.state.scope, None, clash or clash_of(error)
    module = scope[0]() if scope else None
    if clash:
        # A setting is worth changing only if it is this layer's, and is what fixed the size.
        mends = [
            m for m in clash.mends if not m.setting or getattr(module, m.setting.name, 0) == m.setting.old
        ]
        clash = clash._replace(mends=tuple(mends))
    if scope:
        is_at_fault = clash and any(row.name == "expected" for row in clash.lineup.rows)
        built = _BUILT_AT.get(id(module)) if is_at_fault and _is_built_in(module) else None
        layer = Layer(*LayerNames()(scope)[-1], Place(*place_and_text(built[1])) if built else None)
    explanation = Explanation(str(error), layer, _described(operands, clash), clash)
    vars(error)["_explanation"] = explanation
    error.args = (explanation.text(),)
    shorten_when_shown(error, explanation)
    return error


def explain_again(error: BaseException, function: str, clash: Clash, /, **operands: object) -> None:
    """Put an inner op's failure in the terms of the function that the user called, if its shapes clash."""
    if clash.lineup.clashing and (inner := explanation_of(error)):
        error.args = (f"{function}: {inner.headline.partition(': ')[2]}",)
        explained(error, clash, **operands)


def name_the_layer(error: BaseException) -> None:
    """Explain an error that Python itself raised inside a layer."""
    if explanation_of(error) is None and len(error.args) == 1:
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
