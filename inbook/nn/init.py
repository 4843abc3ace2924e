"""Ways to fill a weight with its starting values.

Each works in place, records no history, and returns the tensor that it was given.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import no_grad
from inbook.core.dtypes import working_dtype
from inbook.core.errors import explained, require_tensor, warn
from inbook.core.missing import no_such_name
from inbook.linalg import qr
from inbook.ops.creation import empty_like, eye
from inbook.ops.sampling import randperm

if TYPE_CHECKING:
    from inbook.ops.generator import Generator

__all__ = [
    "calculate_gain",
    "constant_",
    "dirac_",
    "eye_",
    "kaiming_normal_",
    "kaiming_uniform_",
    "normal_",
    "ones_",
    "orthogonal_",
    "sparse_",
    "trunc_normal_",
    "uniform_",
    "xavier_normal_",
    "xavier_uniform_",
    "zeros_",
]

_GAINS: dict[str, float] = {
    "linear": 1,
    **{f"{kind}{rank}d": 1 for kind in ("conv", "conv_transpose") for rank in (1, 2, 3)},
    "sigmoid": 1,
    "tanh": 5 / 3,
    "relu": math.sqrt(2),
    "selu": 3 / 4,
}
# How many standard deviations `trunc_normal_` searches by even draws.
_FARTHEST_TAIL = 100


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """Return the factor on a weight's spread that makes up for what `nonlinearity` loses.

    `param` is the negative slope of `"leaky_relu"`.
    """
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        if isinstance(slope, bool) or not isinstance(slope, int | float):
            raise ValueError(f"the negative slope of leaky_relu must be a number, got {param!r}")
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"unknown nonlinearity {nonlinearity!r}: use {', '.join(_GAINS)} or leaky_relu")
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Fill `tensor` with `val`."""
    require_tensor("constant_", tensor=tensor)
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Fill `tensor` with zeros."""
    require_tensor("zeros_", tensor=tensor)
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Fill `tensor` with ones."""
    require_tensor("ones_", tensor=tensor)
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Fill a matrix with ones on its diagonal and zeros elsewhere."""
    require_tensor("eye_", tensor=tensor)
    if tensor.ndim != 2:
        raise explained(ValueError(f"eye_ expected a matrix, got shape {tuple(tensor.shape)}"), tensor=tensor)
    rows, columns = tensor.shape
    with no_grad():
        return tensor.copy_(eye(rows, columns, dtype=tensor.dtype, device=tensor.device))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Fill `tensor` with numbers drawn evenly from [a, b)."""
    require_tensor("uniform_", tensor=tensor)
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(
    tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None
) -> Tensor:
    """Fill `tensor` with numbers drawn from a normal distribution."""
    require_tensor("normal_", tensor=tensor)
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Draw from a normal distribution cut off at `a` and `b`, which are values, not standard deviations."""
    require_tensor("trunc_normal_", tensor=tensor)
    if not (a <= b and 0 < std < math.inf and math.isfinite(mean)):
        raise ValueError(
            f"trunc_normal_ needs a <= b, a finite mean and a positive std, got {a=}, {b=}, {mean=}, {std=}"
        )
    peak = (min(max(mean, a), b) - mean) / std  # the likeliest value within the bounds, in deviations
    if abs(peak) > 2:
        warn("trunc_normal_: the mean is more than 2 std outside [a, b], so the values crowd at one end")
    mass = (math.erf((b - mean) / std / math.sqrt(2)) - math.erf((a - mean) / std / math.sqrt(2))) / 2
    if mass <= 0.3 and abs(peak) + (b - a) / std > _FARTHEST_TAIL:
        # Past this the density is under exp(-20) of the peak's, and even draws would never be accepted.
        reach = std * (math.sqrt(peak**2 + 40) - abs(peak))
        a, b = max(a, mean + peak * std - reach), min(b, mean + peak * std + reach)
    low, high = tensor.new_tensor([a, b]).tolist()

    def attempt() -> tuple[Tensor, Tensor]:
        """Candidates, and which of them are rejected."""
        if mass > 0.3:
            drawn = empty_like(tensor).normal_(mean, std, generator=generator)
            return drawn, (drawn < low) | (drawn > high)
        # Few normal draws would land inside, so draw evenly and keep each in proportion to its density.
        drawn = empty_like(tensor).uniform_(a, b, generator=generator)
        chance = empty_like(tensor).uniform_(generator=generator)
        return drawn, chance.log() > (peak**2 - ((drawn - mean) / std).square()) / 2

    values, pending = attempt()
    while pending.any():
        candidates, rejected = attempt()
        values, pending = candidates.where(pending, values), pending & rejected
    with no_grad():
        return tensor.copy_(values)


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Draw orthogonal rows (or columns, if they are fewer) of length `gain`. Later dimensions are joined."""
    require_tensor("orthogonal_", tensor=tensor)
    if tensor.ndim < 2:
        raise explained(ValueError("orthogonal_ expected two or more dimensions"), tensor=tensor)
    if not tensor.numel():
        return tensor
    drawn = tensor.new_zeros(len(tensor), tensor[0].numel()).normal_(generator=generator)
    is_wide = drawn.shape[0] < drawn.shape[1]
    q, r = qr((drawn.T if is_wide else drawn).to(working_dtype(tensor.dtype)))
    q = q * r.diagonal().sign()  # QR's own choice of signs would favour some matrices
    with no_grad():
        return tensor.copy_((q.T if is_wide else q).reshape(tensor.shape) * gain)


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """Make a convolution's weight pass its input through, for as many channels as both sides have."""
    require_tensor("dirac_", tensor=tensor)
    if not 3 <= tensor.ndim <= 5 or groups < 1 or len(tensor) % groups:
        raise explained(
            ValueError(f"dirac_ expected a convolution's weight, in {groups} groups"), tensor=tensor
        )
    centre = tuple(size // 2 for size in tensor.shape[2:])
    passing = eye(len(tensor) // groups, tensor.shape[1], device=tensor.device)
    zeros_(tensor).detach()[(..., *centre)] = passing.repeat(groups, 1)
    return tensor


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Draw a matrix normally around zero, and then zero the share `sparsity` of each column."""
    require_tensor("sparse_", tensor=tensor)
    if tensor.ndim != 2:
        raise explained(ValueError("sparse_ expected a matrix"), tensor=tensor)
    for column in normal_(tensor, 0, std, generator).detach().T:
        order = randperm(len(column), generator=generator, device=tensor.device)
        column[order[: math.ceil(sparsity * len(column))]] = 0
    return tensor


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw evenly around zero, with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    require_tensor("xavier_uniform_", tensor=tensor)
    return _uniform_with_std(tensor, _xavier_std(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draw normally around zero, with standard deviation `gain * sqrt(2 / (fan_in + fan_out))`."""
    require_tensor("xavier_normal_", tensor=tensor)
    return normal_(tensor, 0.0, _xavier_std(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw evenly around zero, with standard deviation `calculate_gain(nonlinearity, a) / sqrt(fan)`.

    `mode="fan_in"` keeps the size of activations steady, and `"fan_out"` that of gradients.
    """
    require_tensor("kaiming_uniform_", tensor=tensor)
    return _uniform_with_std(tensor, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Draw normally around zero, with the same standard deviation as `kaiming_uniform_`."""
    require_tensor("kaiming_normal_", tensor=tensor)
    return normal_(tensor, 0.0, _kaiming_std(tensor, a, mode, nonlinearity), generator)


def _fill(*pairs: tuple[Tensor | None, int]) -> None:
    for tensor, value in pairs:
        if tensor is not None:
            constant_(tensor, value)


def _reset_weight_and_bias(weight: Tensor, bias: Tensor | None) -> None:
    """Start a dense or convolutional layer: both are drawn evenly within ±1 / sqrt(fan_in)."""
    kaiming_uniform_(weight, a=math.sqrt(5))
    if bias is not None:
        fan_in, _ = _calculate_fan_in_and_fan_out(weight)
        bound = 1 / math.sqrt(fan_in) if fan_in else 0.0
        uniform_(bias, -bound, bound)


# Hand-written layers call this, so it keeps PyTorch's name.
def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    """Count the inputs that feed one output, and the outputs that one input feeds."""
    if tensor.ndim < 2:
        message = f"a fan-in needs a weight of two or more dimensions, got shape {tuple(tensor.shape)}"
        raise explained(ValueError(message), tensor=tensor)
    outputs, inputs, *window = tensor.shape
    return inputs * math.prod(window), outputs * math.prod(window)


def _xavier_std(tensor: Tensor, gain: float) -> float:
    fans = sum(_calculate_fan_in_and_fan_out(tensor))
    return gain * math.sqrt(2 / fans) if fans else 0.0


def _kaiming_std(tensor: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    if tensor.numel() == 0:
        warnings.warn(f"a weight of shape {tuple(tensor.shape)} has no elements to initialise", stacklevel=3)
        return 0.0
    fans = dict(zip(("fan_in", "fan_out"), _calculate_fan_in_and_fan_out(tensor), strict=True))
    if mode.lower() not in fans:
        raise ValueError(f"mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return calculate_gain(nonlinearity, slope) / math.sqrt(fans[mode.lower()])


def _uniform_with_std(tensor: Tensor, std: float, generator: Generator | None) -> Tensor:
    bound = math.sqrt(3) * std
    return uniform_(tensor, -bound, bound, generator)


def __getattr__(name: str) -> Callable[..., Tensor]:
    if f"{name}_" not in __all__:
        raise no_such_name(__name__, name, __all__)
    warnings.warn(f"nn.init.{name} is outdated: write nn.init.{name}_", FutureWarning, stacklevel=2)
    function: Callable[..., Tensor] = globals()[f"{name}_"]
    return function
