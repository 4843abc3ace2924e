"""Checking a backward against the slopes that small steps measure."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from inbook.autograd.entry_points import grad
from inbook.autograd.grad_mode import enable_grad
from inbook.core import dtypes
from inbook.core.errors import warn
from inbook.core.tensor_base import TensorBase
from inbook.ops.generator import Generator
from inbook.ops.joining import stack

if TYPE_CHECKING:
    from inbook._tensor import Tensor


class GradcheckError(RuntimeError):
    """A backward disagrees with finite differences."""


def _as_tuple(given: Any) -> tuple[Any, ...]:
    return tuple(given) if isinstance(given, tuple | list) else (given,)


def _tracked(values: Sequence[Any]) -> list[Tensor]:
    return [x for x in values if isinstance(x, TensorBase) and x.requires_grad]  # type: ignore[attr-defined, misc]


def _measured_jacobians(evaluate: Callable[[], list[Tensor]], x: Tensor, eps: float) -> list[Tensor]:
    """For each output, a matrix with a row for each of its elements and a column for each of `x`'s."""
    columns = []
    # In place, because the function may reach `x` by another road, as a layer reaches its weight.
    memory = x.data
    for index in itertools.product(*map(range, x.shape)):
        original, sides = memory[index].item(), []
        try:
            for step in (eps, -eps):
                memory[index] = original + step
                sides.append([y.detach().double().flatten().clone() for y in evaluate()])
        finally:
            memory[index] = original
        columns.append([(ahead - behind) / (2 * eps) for ahead, behind in zip(*sides, strict=True)])
    return [stack(of_output, 1) for of_output in zip(*columns, strict=True)]


def _computed_jacobian(y: Tensor, x: Tensor) -> Tensor:
    rows = x.new_zeros(y.numel(), x.numel(), dtype=dtypes.float64)
    for element in range(y.numel() if y.requires_grad else 0):
        (row,) = grad(y.flatten()[element], x, retain_graph=True, materialize_grads=True)
        rows[element] = row.flatten()
    return rows


@enable_grad()
def gradcheck(
    func: Callable[..., Any],
    inputs: Any,
    *,
    eps: float = 1e-6,
    atol: float = 1e-5,
    rtol: float = 1e-3,
    raise_exception: bool = True,
    nondet_tol: float = 0.0,
    fast_mode: bool = False,
) -> bool:
    """Return True if backward agrees with central differences, for each input that requires grad.

    Give it float64 inputs. If they disagree, or two backward passes differ by more than `nondet_tol`, it
    raises GradcheckError, or returns False without `raise_exception`. `fast_mode` permits a partial check;
    this one is always whole.
    """
    arguments = _as_tuple(inputs)
    if not _tracked(arguments):
        raise ValueError("gradcheck: at least one input must be a tensor with requires_grad=True")
    if any(x._array.layout.repeats_elements for x in _tracked(arguments)):
        raise RuntimeError("gradcheck: an expanded input's elements can't be moved one by one; clone it")
    if any(x.dtype is not dtypes.float64 for x in _tracked(arguments)):
        warn("gradcheck: an input is not float64, so rounding will probably fail the check; use .double()")

    def evaluate() -> list[Any]:
        return [y for y in _as_tuple(func(*arguments)) if is_floating(y)]

    def is_floating(y: Any) -> bool:
        return isinstance(y, TensorBase) and y._array.layout.dtype.is_floating_point

    outputs = evaluate()
    if not outputs:
        raise ValueError("gradcheck: func returned no floating-point tensor, so there is nothing to check")
    has_history = bool(_tracked(outputs))
    for place, x in enumerate(arguments):
        for output, measured in enumerate(_measured_jacobians(evaluate, x, eps) if _tracked([x]) else ()):
            y = outputs[output]
            if has_history and not y.requires_grad:
                continue  # declared to have no gradient
            computed, where = _computed_jacobian(y, x), f"for output {output} with respect to input {place}"
            if not computed.allclose(measured, rtol, atol):
                problem = f"Jacobian mismatch {where},\nnumerical:{measured.T}\nanalytical:{computed.T}"
            elif not computed.allclose(_computed_jacobian(y, x), 0, nondet_tol):
                problem = f"two backward passes gave different gradients {where}"
            else:
                continue
            if raise_exception:
                raise GradcheckError(problem)
            return False
    return True


@enable_grad()
def gradgradcheck(func: Callable[..., Any], inputs: Any, grad_outputs: Any = None, **options: Any) -> bool:
    """`gradcheck` for second derivatives: check the function from inputs and `grad_outputs` to gradients."""
    arguments = _as_tuple(inputs)
    if grad_outputs is None:
        generator = Generator().manual_seed(0)  # the program's own random numbers stay as they are
        grad_outputs = [
            y.new_zeros(y.shape).uniform_(-1, 1, generator=generator).requires_grad_()
            for y in _tracked(_as_tuple(func(*arguments)))
        ]

    def gradients(*values: Any) -> tuple[Tensor, ...]:
        given, seeds = values[: len(arguments)], values[len(arguments) :]
        outputs = _tracked(_as_tuple(func(*given)))
        found = grad(outputs, _tracked(given), seeds, create_graph=True, allow_unused=True)
        return tuple(gradient for gradient in found if gradient is not None)

    return gradcheck(gradients, (*arguments, *_as_tuple(grad_outputs)), **options)
