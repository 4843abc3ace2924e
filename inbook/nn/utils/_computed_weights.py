"""Weights that a layer computes from other parameters before each call."""

from __future__ import annotations

from typing import Any, ClassVar, TypeVar

from inbook._tensor import Tensor
from inbook.autograd.grad_mode import no_grad
from inbook.nn.modules.module import Module
from inbook.nn.parameter import Parameter
from inbook.ops.arguments import wrap_dim
from inbook.ops.norms import norm

M = TypeVar("M", bound=Module)


def slicing_dim(dim: int | None, weight: Tensor) -> int | None:
    """The dimension along which weight norm has a length for each slice. -1 is PyTorch's "none"."""
    return None if dim is None or dim == -1 else wrap_dim(dim, weight.ndim)


def lengths(weight: Tensor, dim: int | None) -> Tensor:
    """The length of each slice along `dim`, or of the whole weight."""
    if dim is None:
        return norm(weight)
    others = [d for d in range(weight.ndim) if d != dim]
    return norm(weight, 2, others, keepdim=True) if others else weight.abs()


def output_dim(module: Module) -> int:
    """The dimension of a layer's weight that counts its outputs."""
    return 1 if getattr(module, "transposed", False) else 0


def as_matrix(weight: Tensor, dim: int) -> Tensor:
    """`weight` with a row for each slice along `dim`."""
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def unit(vector: Tensor, eps: float) -> Tensor:
    """`vector` scaled to length one."""
    return vector / norm(vector).clamp(min=eps)


class _ComputedWeight:
    """A forward pre-hook, which sets the attribute `name` from those with the same name and a suffix."""

    SUFFIXES: ClassVar[tuple[str, ...]]

    def __init__(self, module: Module, name: str) -> None:
        if module._parameters.get(name) is None:
            kind = RuntimeError if hasattr(module, name + self.SUFFIXES[0]) else KeyError
            raise kind(f"{type(module).__name__} has no parameter {name!r}, or it is normalised already")
        self.name = name

    def compute(self, *parts: Tensor, is_training: bool) -> Tensor:
        raise NotImplementedError

    def weight(self, module: Module, is_training: bool) -> Tensor:
        return self.compute(
            *(getattr(module, self.name + end) for end in self.SUFFIXES), is_training=is_training
        )

    def __call__(self, module: Module, args: Any) -> None:
        setattr(module, self.name, self.weight(module, module.training))

    @classmethod
    def remove(cls, module: M, name: str) -> M:
        for key, (hook, *_) in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                weight = hook.weight(module, is_training=False)
                for suffix in cls.SUFFIXES:
                    delattr(module, name + suffix)
                setattr(module, name, Parameter(weight.detach()))
                del module._forward_pre_hooks[key]
                return module
        raise ValueError(f"the {name!r} of this {type(module).__name__} isn't normalised in that way")


class _WeightNorm(_ComputedWeight):
    SUFFIXES = ("_g", "_v")

    def __init__(self, module: Module, name: str, dim: int | None) -> None:
        super().__init__(module, name)
        weight = getattr(module, name).detach()
        self.dim = slicing_dim(dim, weight)
        delattr(module, name)
        module.register_parameter(f"{name}_g", Parameter(lengths(weight, self.dim)))
        module.register_parameter(f"{name}_v", Parameter(weight))
        setattr(module, name, self.weight(module, is_training=False).detach())

    def compute(self, *parts: Tensor, is_training: bool) -> Tensor:
        length, direction = parts
        return direction * (length / lengths(direction, self.dim))


class _SpectralNorm(_ComputedWeight):
    SUFFIXES = ("_orig", "_u", "_v")

    def __init__(self, module: Module, name: str, iterations: int, eps: float, dim: int) -> None:
        super().__init__(module, name)
        self.iterations, self.eps, self.dim = iterations, eps, dim
        weight = getattr(module, name)
        guesses = [unit(weight.new_empty(size).normal_(), eps) for size in as_matrix(weight, dim).shape]
        delattr(module, name)
        module.register_parameter(f"{name}_orig", weight)
        for suffix, guess in zip(self.SUFFIXES[1:], guesses, strict=True):
            module.register_buffer(name + suffix, guess)
        setattr(module, name, weight.data)  # so that initialising it still reaches the parameter

    def compute(self, *parts: Tensor, is_training: bool) -> Tensor:
        weight, left, right = parts
        matrix = as_matrix(weight, self.dim)
        with no_grad():
            for _ in range(self.iterations if is_training else 0):
                right.copy_(unit(left @ matrix, self.eps))
                left.copy_(unit(matrix @ right, self.eps))
        # Copies, since a GAN calls its discriminator again before backward.
        return weight / (left.clone() @ (matrix @ right.clone()))


def weight_norm(module: M, name: str = "weight", dim: int | None = 0) -> M:
    """Learn a weight as a length, `weight_g`, and a direction, `weight_v`, for each slice along `dim`."""
    module.register_forward_pre_hook(_WeightNorm(module, name, dim))
    return module


def remove_weight_norm(module: M, name: str = "weight") -> M:
    """Undo `weight_norm`, keeping the weight's present value."""
    return _WeightNorm.remove(module, name)


def spectral_norm(
    module: M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> M:
    """Divide a weight by its largest singular value, whose estimate improves with each call in training.

    The parameter becomes `weight_orig`. `dim` is that of the layer's outputs.
    """
    if n_power_iterations < 1:
        raise ValueError(f"spectral_norm: n_power_iterations must be at least 1, got {n_power_iterations}")
    if dim is None:
        dim = output_dim(module)
    module.register_forward_pre_hook(_SpectralNorm(module, name, n_power_iterations, eps, dim))
    return module


def remove_spectral_norm(module: M, name: str = "weight") -> M:
    """Undo `spectral_norm`, keeping the weight's present value."""
    return _SpectralNorm.remove(module, name)
