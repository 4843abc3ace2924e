"""Random tensors, with the numbers that PyTorch gives on the CPU after the same `manual_seed`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Unpack

from inbook.core import dtypes
from inbook.core.devices import memory_format, preserve_format
from inbook.core.errors import is_pytorchs, not_a_tensor, require_tensor, type_name
from inbook.core.layout import Layout, contiguous
from inbook.core.op import Call
from inbook.core.tensor_base import TensorBase, is_a_tensor
from inbook.ops.arguments import broadcast_shapes, check_floating, integer, integers, real_number
from inbook.ops.copying import cast, named
from inbook.ops.creation import Options, chosen_dtype, empty, finished, layout_like, placed, sized_layout
from inbook.ops.generator import RANDOM_INTEGERS, Generator, default_generator, fill_call, random_op
from inbook.ops.in_place import copy_
from inbook.ops.limits import SIGNIFICANT_BITS
from inbook.ops.requiring import require

if TYPE_CHECKING:
    from inbook._tensor import Tensor


def _infer_uniform(state: Layout, low: Layout, high: Layout, wanted: Layout) -> Call:
    check_floating("tensor", wanted)
    return fill_call("uniform", state, low, high, wanted)


def _infer_normal(state: Layout, mean: Layout, std: Layout, wanted: Layout) -> Call:
    check_floating("tensor", wanted)
    if wanted.on_gpu:
        return fill_call("normal", state, mean, std, wanted)
    by_sixteens = wanted.numel >= 16 and wanted.reported.is_contiguous
    call = fill_call("normal", state, mean, std, wanted.like(dtypes.working_dtype(wanted.dtype)))
    return call._replace(attributes=[by_sixteens], results=[wanted.reported.like()])


UNIFORM = random_op("uniform", "low# high#", _infer_uniform)
NORMAL = random_op("normal", "mean# std#", _infer_normal)
RANDPERM = random_op("randperm", "", lambda *layouts: fill_call("randperm", *layouts))


def chosen(generator: Generator | None) -> Generator:
    if not isinstance(generator, Generator | None):
        raise TypeError(f"generator must be an inbook.Generator, got {type_name(generator)}")
    return generator or default_generator


def _normal(
    generator: Generator, parameters: tuple[float, float], layout: Layout, target: Tensor | None = None
) -> Tensor:
    whole = layout.numel // 16 * 16
    is_ragged = layout.dtype.itemsize == 2 and 0 < whole < layout.numel and layout.reported.is_contiguous
    if layout.on_gpu or not is_ragged:
        return generator.draw(NORMAL, parameters, layout, target)
    # In half precision, PyTorch draws nothing for an incomplete sixteen until it redraws the last sixteen.
    values = empty(layout.numel, dtype=layout.dtype, device="cpu")
    values[:whole] = generator.draw(NORMAL, parameters, contiguous(layout.dtype, (whole,)))
    values[-16:] = generator.draw(NORMAL, parameters, contiguous(layout.dtype, (16,)))
    return values.view(layout.shape).detach() if target is None else copy_(target, values.view(layout.shape))


def rand(
    *sizes: Any, size: Any = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Return numbers drawn uniformly from [0, 1)."""
    layout = sized_layout("rand", sizes, size, options)
    return finished(chosen(generator).draw(UNIFORM, (0.0, 1.0), layout), "rand", options)


def randn(
    *sizes: Any, size: Any = None, generator: Generator | None = None, **options: Unpack[Options]
) -> Tensor:
    """Return numbers drawn from the standard normal distribution."""
    layout = sized_layout("randn", sizes, size, options)
    return finished(_normal(chosen(generator), (0.0, 1.0), layout), "randn", options)


def rand_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`rand`, with the shape and dtype of another tensor."""
    layout = layout_like("rand_like", input, memory_format, options)
    return finished(chosen(generator).draw(UNIFORM, (0.0, 1.0), layout), "rand_like", options)


def randn_like(
    input: Tensor,
    *,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`randn`, with the shape and dtype of another tensor."""
    layout = layout_like("randn_like", input, memory_format, options)
    return finished(_normal(chosen(generator), (0.0, 1.0), layout), "randn_like", options)


def _integer_bounds(dtype: dtypes.dtype, low: Any, high: Any) -> tuple[int, int]:
    """The lowest and highest integer to draw. With no `high`, the highest that the dtype holds exactly."""
    least, most = (
        (0, 2 ** SIGNIFICANT_BITS[dtype]) if dtype.is_floating_point else dtypes.integer_range(dtype)
    )
    lowest, highest = integer("low", low), most if high is None else integer("high", high) - 1
    if lowest > highest:
        raise RuntimeError(f"low must be less than high, got {low} and {high}")
    if not dtype.is_floating_point and (lowest < least or highest > most):
        raise RuntimeError(f"integers from {lowest} to {highest} don't fit in {dtype.name}")
    return lowest, highest


def randint(
    low: Any = 0,
    high: Any = None,
    size: Any = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Return integers drawn uniformly from [low, high). `randint(high, size)` starts at 0."""
    if size is None:
        low, high, size = 0, low, high
    elif high is None:
        low, high = 0, low
    if not isinstance(size, tuple | list):
        raise TypeError("randint: the size must be a tuple, as in randint(0, 10, (3,))")
    layout = placed(
        contiguous(chosen_dtype("randint", options, dtypes.int64), integers("size", size)), options
    )
    drawn = chosen(generator).draw(RANDOM_INTEGERS, _integer_bounds(layout.dtype, low, high), layout)
    return finished(drawn, "randint", options)


def randint_like(
    input: Tensor,
    low: Any = 0,
    high: Any = None,
    *,
    generator: Generator | None = None,
    memory_format: memory_format = preserve_format,
    **options: Unpack[Options],
) -> Tensor:
    """`randint`, with the shape and dtype of another tensor."""
    layout = layout_like("randint_like", input, memory_format, options)
    bounds = _integer_bounds(layout.dtype, *((0, low) if high is None else (low, high)))
    return finished(chosen(generator).draw(RANDOM_INTEGERS, bounds, layout), "randint_like", options)


def randperm(n: int, *, generator: Generator | None = None, **options: Unpack[Options]) -> Tensor:
    """Return the integers below `n`, shuffled."""
    dtype = chosen_dtype("randperm", options, dtypes.int64)
    _integer_bounds(dtype, 0, max(integer("n", n), 1))
    order = chosen(generator).draw(RANDPERM, (), placed(contiguous(dtypes.int64, (int(n),)), options))
    return finished(cast(order, dtype), "randperm", options)


def uniform_(self: Tensor, a: float = 0, b: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with numbers drawn uniformly from [a, b)."""
    low, high = real_number("a", a), real_number("b", b)
    if not (low <= high and math.isfinite(high - low)):
        raise RuntimeError(f"uniform_: expected finite bounds in order, got {low} and {high}")
    return chosen(generator).draw(UNIFORM, (low, high), self._array.layout, self)


def normal_(self: Tensor, mean: float = 0, std: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with numbers drawn from a normal distribution."""
    parameters = real_number("mean", mean), real_number("std", std)
    if not parameters[1] >= 0:
        raise RuntimeError(f"normal_: std can't be negative, got {std}")
    return _normal(chosen(generator), parameters, self._array.layout, self)


def random_(self: Tensor, low: Any = None, to: Any = None, *, generator: Generator | None = None) -> Tensor:
    """Fill with integers drawn uniformly from [low, to); `random_(to)` starts at 0."""
    low, to = (0, low) if to is None else (low or 0, to)
    layout = self._array.layout
    return chosen(generator).draw(RANDOM_INTEGERS, _integer_bounds(layout.dtype, low, to), layout, self)


def bernoulli_(self: Tensor, p: Tensor | float = 0.5, *, generator: Generator | None = None) -> Tensor:
    """Fill with ones, each with probability `p`, and zeros."""
    if is_pytorchs(p):
        raise not_a_tensor("bernoulli_", "p", p)
    require((p >= 0) & (p <= 1), lambda: RuntimeError("bernoulli: probabilities must be between 0 and 1"))
    layout = self._array.layout
    usual = dtypes.float32 if layout.on_gpu else dtypes.float64
    precision = dtypes.working_dtype(p.dtype) if isinstance(p, TensorBase) else usual
    return copy_(self, chosen(generator).draw(UNIFORM, (0.0, 1.0), layout.like(precision)) < p)


def bernoulli(input: Tensor, p: float | None = None, *, generator: Generator | None = None) -> Tensor:
    """Return ones and zeros. The probability of a one is `p`, or else the input's element."""
    require_tensor("bernoulli", input=input)
    return bernoulli_(input.new_zeros(input.shape), input if p is None else p, generator=generator)


def exponential_(self: Tensor, lambd: float = 1, *, generator: Generator | None = None) -> Tensor:
    """Fill with the waiting times between events that come at the rate `lambd`."""
    check_floating("tensor", self._array.layout)
    if not real_number("lambd", lambd) > 0:
        raise RuntimeError(f"exponential_: lambd must be positive, got {lambd}")
    uniform = chosen(generator).draw(UNIFORM, (0.0, 1.0), self._array.layout.like(dtypes.float64))
    return copy_(self, (-uniform).log1p() * (-1 / lambd))


def normal(
    mean: Tensor | float,
    std: Tensor | float = 1.0,
    size: Any = None,
    *,
    generator: Generator | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """Return normally distributed numbers: one for each mean and `std`, or `size` of them for two numbers."""
    tensors = [each for each in (mean, std) if is_a_tensor(each)]
    spread = std if is_a_tensor(std) else real_number("std", std)
    require(spread >= 0, lambda: RuntimeError("normal: std can't be negative"))
    if size is not None:
        parameters = real_number("mean", mean), real_number("std", std)
        layout = sized_layout("normal", (), size, options)
        return finished(_normal(chosen(generator), parameters, layout), "normal", options)
    if options or not tensors:
        raise TypeError("normal() takes a tensor of means or stds, or else two numbers, a size and options")
    layout = contiguous(tensors[0].dtype, broadcast_shapes(*(tuple(each.shape) for each in tensors)))
    layout = layout.on(any(each._array.layout.on_gpu for each in tensors))
    if is_a_tensor(std):
        drawn = cast(_normal(chosen(generator), (0.0, 1.0), layout) * std + mean, layout.dtype)
    else:
        drawn = _normal(chosen(generator), (0.0, real_number("std", std)), layout) + mean
    if not drawn.requires_grad:
        return drawn
    # A draw keeps a history, as in PyTorch, but passes no gradient back.
    return named(drawn.detach().where(drawn.new_ones(()).bool(), drawn), "NormalBackward0")
