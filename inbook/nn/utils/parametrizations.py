"""Weight and spectral normalisation that are computed whenever the weight is read."""

from __future__ import annotations

from functools import cache
from typing import Any

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import no_grad
from inbook.core.errors import require_tensor
from inbook.core.missing import refusing_others
from inbook.nn.modules.container import ModuleDict, ModuleList
from inbook.nn.modules.module import Module
from inbook.nn.parameter import Parameter, is_lazy
from inbook.nn.utils._computed_weights import M, as_matrix, lengths, output_dim, slicing_dim, unit
from inbook.ops.arguments import wrap_dim

__all__ = ["spectral_norm", "weight_norm"]
__getattr__ = refusing_others(__name__, __all__)


class _WeightNorm(Module):
    def __init__(self, dim: int | None) -> None:
        super().__init__()
        self.dim = dim

    def right_inverse(self, weight: Tensor) -> dict[str, Tensor]:
        return {"original0": lengths(weight, self.dim), "original1": weight}

    def forward(self, length: Tensor, direction: Tensor) -> Tensor:
        return direction * (length / lengths(direction, self.dim))


class _SpectralNorm(Module):
    _u: Tensor
    _v: Tensor

    def __init__(self, weight: Tensor, iterations: int, eps: float, dim: int) -> None:
        super().__init__()
        self.n_power_iterations, self.eps, self.dim = iterations, eps, dim
        if weight.ndim > 1:
            matrix = as_matrix(weight, dim)
            for name, size in zip(("_u", "_v"), matrix.shape, strict=True):
                self.register_buffer(name, unit(weight.new_empty(size).normal_(), eps))
            self._improve(matrix, 15)

    def _improve(self, matrix: Tensor, iterations: int) -> None:
        with no_grad():
            for _ in range(iterations):
                self._u.copy_(unit(matrix @ self._v, self.eps))
                self._v.copy_(unit(self._u @ matrix, self.eps))

    def right_inverse(self, weight: Tensor) -> dict[str, Tensor]:
        return {"original": weight}

    def forward(self, weight: Tensor) -> Tensor:
        if weight.ndim == 1:
            return unit(weight, self.eps)
        matrix = as_matrix(weight, self.dim)
        self._improve(matrix, self.n_power_iterations if self.training else 0)
        # Copies, since a GAN calls its discriminator again before backward.
        return weight / (self._u.clone() @ (matrix @ self._v.clone()))


class ParametrizationList(ModuleList):
    """Holds the parameters that a weight is computed from, and the module that computes it."""

    def __init__(self, rule: Module, weight: Parameter) -> None:
        super().__init__([rule])
        parts = rule.right_inverse(weight.detach())
        for name, part in parts.items():
            # A lone one stays the same object, so ties and optimisers keep hold of it.
            self.register_parameter(
                name, weight if len(parts) == 1 else Parameter(part, weight.requires_grad)
            )

    def forward(self) -> Any:
        return self[0](*self._parameters.values())


def _computed(name: str) -> property:
    def read(module: Module) -> Any:
        return module.parametrizations[name]()

    def write(module: Module, weight: Tensor) -> None:
        require_tensor(type(module).__name__, **{name: weight})
        holder = module.parametrizations[name]
        with no_grad():
            for part, values in holder[0].right_inverse(weight).items():
                getattr(holder, part).copy_(values)

    return property(read, write)


@cache
def _subclass(base: type, names: tuple[str, ...]) -> type[Module]:
    """`base`, with a property for each name. Only a class can have properties."""

    def reduce(module: Module) -> tuple[Any, ...]:  # pickle can't find this class by its name
        return _blank, (base, names), vars(module)

    members = {"_plain_class": base, "__reduce__": reduce, **{name: _computed(name) for name in names}}
    return type(f"Parametrized{base.__name__}", (base,), members)


def _blank(base: type, names: tuple[str, ...]) -> Module:
    return object.__new__(_subclass(base, names))


def _parameter(module: Module, name: str) -> Parameter:
    weight: Parameter | None = module._parameters.get(name)
    if weight is None:
        raise ValueError(f"{type(module).__name__} has no parameter {name!r}, or it is normalised already")
    if is_lazy(weight):
        raise ValueError(f"call this {type(module).__name__} once first, so that its {name} has a shape")
    return weight


def _compute_by(rule: Module, module: Module, name: str) -> None:
    holder = ParametrizationList(rule.train(module.training), getattr(module, name))
    holder()  # as PyTorch does, which takes a spectral norm's estimate one step further
    delattr(module, name)
    if not hasattr(module, "_plain_class"):
        module.add_module("parametrizations", ModuleDict())
    module.parametrizations[name] = holder
    base: type = getattr(module, "_plain_class", type(module))
    module.__class__ = _subclass(base, tuple(module.parametrizations))


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learn a weight as a length and a direction for each slice along `dim`.

    They are `parametrizations.weight.original0` and `original1`. The `weight_g` and `weight_v` of a
    state dict from `nn.utils.weight_norm` load into them.
    """
    weight = _parameter(module, name)
    _compute_by(_WeightNorm(slicing_dim(dim, weight)), module, name)
    former = {f"{name}_{end}": f"parametrizations.{name}.original{i}" for i, end in enumerate("gv")}
    module._renamed_state = {**module._renamed_state, **former}
    return module


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Divide a weight by its largest singular value, whose estimate improves with each read in training.

    The parameter becomes `parametrizations.weight.original`. `dim` is that of the layer's outputs.
    """
    weight = _parameter(module, name)
    if n_power_iterations < 1:
        raise ValueError(f"spectral_norm: n_power_iterations must be at least 1, got {n_power_iterations}")
    dim = wrap_dim(output_dim(module) if dim is None else dim, weight.ndim)
    _compute_by(_SpectralNorm(weight, n_power_iterations, eps, dim), module, name)
    return module
