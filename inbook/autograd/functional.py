"""Derivatives of a function at a point. Inputs and outputs may each be a tensor or a tuple of tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from inbook.autograd.entry_points import grad
from inbook.autograd.grad_mode import enable_grad
from inbook.core.errors import explained, require_tensor
from inbook.core.missing import refusing_others
from inbook.ops.creation import ones_like, zeros_like
from inbook.ops.joining import stack

if TYPE_CHECKING:
    from inbook._tensor import Tensor

__all__ = ["hessian", "hvp", "jacobian", "jvp", "vhp", "vjp"]
__getattr__ = refusing_others(__name__, __all__)


def _tensors(function: str, name: str, given: Any) -> tuple[Tensor, ...]:
    tensors = given if isinstance(given, tuple) else (given,)
    for tensor in tensors:
        require_tensor(function, **{name: tensor})
    return tensors


def _packed_like(given: Any, items: Sequence[Any]) -> Any:
    return tuple(items) if isinstance(given, tuple) else items[0]


class _Evaluation:
    """A function's inputs and outputs at one point, with the history between them."""

    def __init__(self, name: str, func: Callable[..., Any], inputs: Any, create_graph: bool, strict: bool):
        self.name, self.create_graph, self.strict = name, create_graph, strict
        # A fresh tensor for each input, since the same one may be given twice.
        self.inputs = [
            x.view_as(x) if create_graph and x.requires_grad else x.detach().requires_grad_()
            for x in _tensors(name, "each input", inputs)
        ]
        self.returned = func(*self.inputs)
        self.outputs = _tensors(name, "each output of func", self.returned)

    def pull_back(
        self, outputs: Sequence[Tensor], seeds: Sequence[Tensor], inputs: Sequence[Tensor], create_graph: bool
    ) -> list[Tensor]:
        pairs = [(output, seed) for output, seed in zip(outputs, seeds, strict=True) if output.requires_grad]
        found: Sequence[Tensor | None] = [None] * len(inputs)
        if pairs:
            tracked, given = zip(*pairs, strict=True)
            found = grad(tracked, inputs, given, True, create_graph, allow_unused=True)
        if self.strict and (len(pairs) < len(outputs) or any(each is None for each in found)):
            raise RuntimeError(
                f"{self.name}: an output is independent of an input; pass strict=False to get zeros there"
            )
        return [zeros_like(x) if each is None else each for x, each in zip(inputs, found, strict=True)]

    def vectors(self, v: Any, partners: Sequence[Tensor]) -> Sequence[Tensor]:
        if v is None:
            if len(partners) != 1 or partners[0].numel() != 1:
                raise RuntimeError(f"{self.name}: v can be left out only where it would have one element")
            return [ones_like(partners[0])]
        vectors = _tensors(self.name, "v", v)
        have, wanted = ([tuple(x.shape) for x in tensors] for tensors in (vectors, partners))
        if have != wanted:
            raise RuntimeError(f"{self.name}: v must have shapes {wanted}, got {have}")
        return vectors

    def results(self, given: Any, tensors: Sequence[Tensor]) -> Any:
        return _packed_like(given, [x if self.create_graph else x.detach() for x in tensors])

    def jacobian_blocks(self, output: Tensor) -> list[Tensor]:
        rows = []
        for element in range(output.numel()):
            seed = output.new_zeros(output.numel())
            seed[element] = 1
            rows.append(self.pull_back([output], [seed.view(output.shape)], self.inputs, self.create_graph))
        return [
            (stack([row[place] for row in rows]) if rows else x.new_zeros(0)).reshape(output.shape + x.shape)
            for place, x in enumerate(self.inputs)
        ]


@enable_grad()
def vjp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Return `func(*inputs)`, and `v` times its Jacobian: what backward gives for the output gradient `v`."""
    at = _Evaluation("vjp", func, inputs, create_graph, strict)
    products = at.pull_back(at.outputs, at.vectors(v, at.outputs), at.inputs, create_graph)
    return at.results(at.returned, at.outputs), at.results(inputs, products)


@enable_grad()
def jvp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Return `func(*inputs)`, and its Jacobian times `v`: its slope in the direction `v`."""
    at = _Evaluation("jvp", func, inputs, create_graph, strict)
    # Backward is linear in the gradient that it is given, so its own backward applies the Jacobian.
    seeds = [zeros_like(y, requires_grad=y.is_floating_point()) for y in at.outputs]
    gradients = at.pull_back(at.outputs, seeds, at.inputs, create_graph=True)
    tracked = [seed for seed in seeds if seed.requires_grad]
    slopes = iter(at.pull_back(gradients, at.vectors(v, at.inputs), tracked, create_graph))
    products = [next(slopes) if seed.requires_grad else seed for seed in seeds]
    return at.results(at.returned, at.outputs), at.results(at.returned, products)


@enable_grad()
def jacobian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    strategy: str = "reverse-mode",
) -> Any:
    """Return each output element's derivative by each input element, shaped `output.shape + input.shape`.

    With tuples, `[i][j]` is for output i and input j. It takes one backward pass for each output element:
    `vectorize` and `strategy` choose among ways to the same numbers, and all take that one.
    """
    if strategy not in ("reverse-mode", "forward-mode"):
        raise ValueError(f"jacobian: strategy must be 'reverse-mode' or 'forward-mode', got {strategy!r}")
    at = _Evaluation("jacobian", func, inputs, create_graph, strict)
    return _packed_like(at.returned, [at.results(inputs, at.jacobian_blocks(y)) for y in at.outputs])


def _gradient_function(name: str, func: Callable[..., Any], inputs: Any, strict: bool) -> Callable[..., Any]:
    """Turn a function with one number as its result into one that returns that number and its gradient."""

    def scalar(*point: Tensor) -> Any:
        value = func(*point)
        require_tensor(name, **{"the output of func": value})
        if value.numel() != 1:
            raise explained(RuntimeError(f"{name}: func must return a single number"), output=value)
        return value

    return lambda *point: vjp(scalar, _packed_like(inputs, point), create_graph=True, strict=strict)


def hessian(
    func: Callable[..., Any],
    inputs: Any,
    create_graph: bool = False,
    strict: bool = False,
    vectorize: bool = False,
    outer_jacobian_strategy: str = "reverse-mode",
) -> Any:
    """Return the second derivatives of a function that returns one number: the `jacobian` of its gradient."""
    both = _gradient_function("hessian", func, inputs, strict)
    return jacobian(lambda *x: both(*x)[1], inputs, create_graph, strict, vectorize, outer_jacobian_strategy)


def vhp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Return `func(*inputs)`, which is one number, and `v` times its Hessian."""
    both, values = _gradient_function("vhp", func, inputs, strict), []

    def gradient(*point: Tensor) -> Any:
        value, slope = both(*point)
        values.append(value if create_graph else value.detach())
        return slope

    product = vjp(gradient, inputs, v, create_graph, strict)[1]
    return values[0], product


def hvp(
    func: Callable[..., Any], inputs: Any, v: Any = None, create_graph: bool = False, strict: bool = False
) -> tuple[Any, Any]:
    """Return `func(*inputs)`, and its Hessian times `v`. A Hessian is symmetric, so this is `vhp`."""
    return vhp(func, inputs, v, create_graph, strict)
