"""Linear algebra on matrices, or batches of them in the last two dimensions.

LAPACK does the factorising, through NumPy. Each backward is written in inbook's ops, so it can be
differentiated again.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from inbook._tensor import Tensor
from inbook.autograd.function import Function
from inbook.core import dtypes
from inbook.core.errors import explained, require_tensor
from inbook.core.missing import refusing_others
from inbook.ops.aliases import exported
from inbook.ops.arguments import integer
from inbook.ops.autocasting import (
    Precision,
    autocasts,
    in_float32_on_cpu,
    in_float32_on_gpu,
    never_autocast,
    promoted_on_gpu,
)
from inbook.ops.comparison import where
from inbook.ops.creation import eye, zeros_like
from inbook.ops.joining import cat
from inbook.ops.limits import finfo
from inbook.ops.matmul import matmul
from inbook.ops.results import named_result
from inbook.ops.views import dim_of

__all__ = [
    "LinAlgError",
    "cholesky",
    "cross",
    "det",
    "eigh",
    "eigvalsh",
    "inv",
    "lstsq",
    "matmul",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_triangular",
    "svd",
    "svdvals",
    "vector_norm",
]
__getattr__ = refusing_others(__name__, __all__)


class LinAlgError(RuntimeError):
    """A matrix is singular, or lacks another property that a factorisation needs."""


def _refuse(function: str, problem: str, **operands: Tensor) -> RuntimeError:
    return explained(RuntimeError(f"linalg.{function}: {problem}"), **operands)


def _check_matrices(function: str, A: Tensor, *, square: bool = True) -> None:
    require_tensor(f"linalg.{function}", A=A)
    if A.ndim < 2:
        raise _refuse(function, "A must have at least 2 dimensions", A=A)
    if square and A.shape[-1] != A.shape[-2]:
        raise _refuse(function, "A must be a square matrix, or a batch of them", A=A)
    if A.dtype not in (dtypes.float32, dtypes.float64):
        raise _refuse(function, "A must be float32 or float64; convert it with .float()", A=A)


def _lapack(routine: Callable[..., Any], A: Tensor, *others: Tensor, **options: Any) -> Any:
    """A GPU's matrices go by way of the host."""
    try:
        with np.errstate(all="ignore"):
            found = routine(*(x.numpy(force=True) for x in (A, *others)), **options)
    except np.linalg.LinAlgError as error:
        raise explained(LinAlgError(f"linalg.{routine.__name__}: {str(error).lower()}"), A=A) from None
    if isinstance(found, tuple):
        return tuple(A.new_tensor(np.asarray(part)) for part in found)
    return A.new_tensor(np.asarray(found))


def _check_finite(function: str, A: Tensor) -> None:
    if not A.isfinite().all():
        raise explained(LinAlgError(f"linalg.{function}: the matrix holds NaN or infinity"), A=A)


def _identity(like: Tensor) -> Tensor:
    return eye(like.shape[-1], dtype=like.dtype, device=like.device)


def _diagonal_matrix(values: Tensor) -> Tensor:
    return values.unsqueeze(-2) * _identity(values)


def _over_gaps(numerators: Tensor, values: Tensor) -> Tensor:
    """Divide element (i, j) by `values[j] - values[i]`. The numerators' diagonal is zero, and stays so."""
    return numerators / (values.unsqueeze(-2) - values.unsqueeze(-1) + _identity(values))


def _right_divided(B: Tensor, A: Tensor) -> Tensor:
    """`B @ inv(A)`."""
    return LinalgSolve.apply(A.mT, B.mT).mT  # type: ignore[no-any-return]


class LinalgInv(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor) -> Any:
        inverse = _lapack(np.linalg.inv, A)
        ctx.save_for_backward(inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (inverse,) = ctx.saved_tensors
        return -inverse.mT @ grads[0] @ inverse.mT


@in_float32_on_cpu
def inv(A: Tensor) -> Tensor:
    """Return the inverse of a square matrix. To compute `inv(A) @ B`, `solve` is more accurate."""
    _check_matrices("inv", A)
    return LinalgInv.apply(A)  # type: ignore[no-any-return]


class LinalgSolve(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, B: Tensor) -> Any:
        X = _lapack(np.linalg.solve, A, B)
        ctx.save_for_backward(A, X)
        return X

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        A, X = ctx.saved_tensors
        of_B = LinalgSolve.apply(A.mT, grads[0])
        return -of_B @ X.mT if ctx.needs_input_grad[0] else None, of_B


@in_float32_on_cpu
def solve(A: Tensor, B: Tensor, *, left: bool = True) -> Tensor:
    """Return X such that `A @ X == B`, or `X @ A == B` if `left` is false. B may hold vectors."""
    _check_matrices("solve", A)
    require_tensor("linalg.solve", B=B)
    if A.dtype != B.dtype:
        raise _refuse("solve", "A and B must have the same dtype", A=A, B=B)
    if A.device != B.device:
        raise _refuse("solve", f"A and B must be on the same device, got {A.device} and {B.device}", A=A, B=B)
    holds_vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    matrices = B.unsqueeze(-1) if holds_vectors else B
    batches = zip(reversed(A.shape[:-2]), reversed(matrices.shape[:-2]), strict=False)
    if (
        matrices.ndim < 2
        or matrices.shape[-2 if left else -1] != A.shape[-1]
        or any(a != b and 1 not in (a, b) for a, b in batches)
    ):
        raise _refuse("solve", f"the shapes don't fit {'A @ X' if left else 'X @ A'} = B", A=A, B=B)
    X: Tensor = LinalgSolve.apply(A, matrices) if left else _right_divided(matrices, A)
    return X.squeeze(-1) if holds_vectors else X


@never_autocast
def solve_triangular(
    A: Tensor, B: Tensor, *, upper: bool, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """`solve`, reading only one triangle of A. With `unitriangular`, its diagonal is taken to be ones."""
    _check_matrices("solve_triangular", A)
    require_tensor("linalg.solve_triangular", B=B)
    if B.ndim < 2:
        raise _refuse("solve_triangular", "B must have at least 2 dimensions", B=B)
    triangle = A.triu(int(unitriangular)) if upper else A.tril(-int(unitriangular))
    matrices = B.reshape((1,) * (A.ndim - B.ndim) + B.shape)  # or `solve` might see a batch of vectors
    return solve(triangle + _identity(A) if unitriangular else triangle, matrices, left=left)


@autocasts(gpu=Precision.LOWER)
def multi_dot(tensors: Sequence[Tensor]) -> Tensor:
    """Return the product of several matrices, from left to right. The first and last may be vectors."""
    if not isinstance(tensors, list | tuple) or len(tensors) < 2:
        raise _refuse("multi_dot", "expected a list of at least 2 tensors")
    product: Tensor = functools.reduce(matmul, tensors)
    return product


class LinalgDet(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor) -> Any:
        determinant = _lapack(np.linalg.det, A)
        ctx.save_for_backward(A, determinant)
        return determinant

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        A, determinant = ctx.saved_tensors
        if (determinant != 0).all():
            return (grads[0] * determinant)[..., None, None] * inv(A).mT
        # A singular matrix has no inverse, but it still has cofactors.
        U, S, Vh = svd(A)
        others = where(_identity(S).bool(), 1.0, S.unsqueeze(-2)).prod(-1)
        return (grads[0] * det(U @ Vh).detach())[..., None, None] * (U * others.unsqueeze(-2) @ Vh)


@never_autocast
def det(A: Tensor) -> Tensor:
    """Return the determinant of a square matrix."""
    _check_matrices("det", A)
    return LinalgDet.apply(A)  # type: ignore[no-any-return]


class LinalgSlogdet(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor) -> Any:
        sign, logabsdet = _lapack(np.linalg.slogdet, A)
        ctx.save_for_backward(A)
        ctx.mark_non_differentiable(sign)
        return sign, logabsdet

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        return grads[1][..., None, None] * inv(*ctx.saved_tensors).mT


@never_autocast
def slogdet(A: Tensor) -> Any:
    """Return the determinant's sign and the logarithm of its size, which does not overflow."""
    _check_matrices("slogdet", A)
    sign, logabsdet = LinalgSlogdet.apply(A)
    return named_result("linalg_slogdet", sign=sign, logabsdet=logabsdet)


class LinalgCholesky(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor) -> Any:
        L = _lapack(np.linalg.cholesky, A)
        _check_finite("cholesky", L)
        ctx.save_for_backward(L)
        return L

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (L,) = ctx.saved_tensors
        lower = (L.mT @ grads[0]).tril()
        return LinalgSolve.apply(L.mT, _right_divided((lower + lower.tril(-1).mT) / 2, L))


@in_float32_on_cpu
def cholesky(A: Tensor, *, upper: bool = False) -> Tensor:
    """Return the lower triangular L such that `L @ L.mT == A`, or its transpose. A is positive definite."""
    _check_matrices("cholesky", A)
    return LinalgCholesky.apply(A.mT).mT if upper else LinalgCholesky.apply(A)  # type: ignore[no-any-return]


class LinalgQr(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, mode: str) -> Any:
        Q, R = _lapack(np.linalg.qr, A, mode=mode)
        ctx.save_for_backward(Q, R)
        return Q, R

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        (Q, R), (of_Q, of_R) = ctx.saved_tensors, grads
        rows, columns = Q.shape[-2], R.shape[-1]
        if R.shape[-2] > columns:
            raise RuntimeError("linalg.qr: a tall matrix has no derivative in mode='complete'; use 'reduced'")
        inner = of_R @ R.mT - Q.mT @ of_Q
        if rows >= columns:
            return _right_divided(of_Q + Q @ (inner.triu() + inner.triu(1).mT), R.mT), None
        # Q depends on the leading square of a wide matrix alone.
        leading = _right_divided(Q @ (inner.mT - inner).tril(), R[..., :rows].mT)
        return cat([leading, zeros_like(R[..., rows:])], -1) + Q @ of_R, None


@in_float32_on_cpu
def qr(A: Tensor, mode: str = "reduced") -> Any:
    """Factorise into Q, with orthonormal columns, times an upper triangular R.

    With `mode="complete"` Q is square, and with `mode="r"` it is empty.
    """
    _check_matrices("qr", A, square=False)
    if mode not in ("reduced", "complete", "r"):
        raise _refuse("qr", f"mode must be 'reduced', 'complete' or 'r', got {mode!r}")
    Q, R = LinalgQr.apply(A, "reduced" if mode == "r" else mode)
    return named_result("linalg_qr", Q=A.new_zeros(0) if mode == "r" else Q, R=R)


class LinalgSvd(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, full_matrices: bool) -> Any:
        _check_finite("svd", A)  # LAPACK may loop for ever on infinity
        factors = _lapack(np.linalg.svd, A, full_matrices=full_matrices)
        ctx.save_for_backward(*factors)
        ctx.set_materialize_grads(False)  # the vectors' terms are NaN where singular values repeat
        return factors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        (U, S, Vh), (of_U, of_S, of_Vh) = ctx.saved_tensors, grads
        count = S.shape[-1]
        U, V, row = U[..., :count], Vh.mT[..., :count], S.unsqueeze(-2)

        def through_vectors(U: Tensor, of_U: Tensor, V: Tensor) -> Tensor:
            inside = U.mT @ of_U
            total: Tensor = U @ (_over_gaps(inside - inside.mT, S * S) * row)
            if U.shape[-2] > count:
                total = total + (of_U - U @ inside) / row
            return total @ V.mT

        terms = [] if of_S is None else [U * of_S.unsqueeze(-2) @ V.mT]
        if of_U is not None:
            terms.append(through_vectors(U, of_U[..., :count], V))
        if of_Vh is not None:
            terms.append(through_vectors(V, of_Vh.mT[..., :count], U).mT)
        return sum(terms[1:], terms[0]) if terms else None, None


@in_float32_on_cpu
def svd(A: Tensor, full_matrices: bool = True) -> Any:
    """Factorise into `U @ diag(S) @ Vh`, with the singular values S in descending order.

    U and Vh are square, unless `full_matrices` is false. Each pair of vectors is unique only up to its sign.
    """
    _check_matrices("svd", A, square=False)
    U, S, Vh = LinalgSvd.apply(A, bool(full_matrices))
    return named_result("linalg_svd", U=U, S=S, Vh=Vh)


@in_float32_on_cpu
def svdvals(A: Tensor) -> Tensor:
    """Return the singular values, in descending order."""
    values: Tensor = svd(A, full_matrices=False).S
    return values


class LinalgEigh(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, triangle: str) -> Any:
        factors = _lapack(np.linalg.eigh, A, UPLO=triangle)
        ctx.save_for_backward(*factors)
        ctx.set_materialize_grads(False)  # the vectors' term is NaN where eigenvalues repeat
        return factors

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        (values, V), (of_values, of_V) = ctx.saved_tensors, grads
        inner = zeros_like(V) if of_values is None else _diagonal_matrix(of_values)
        if of_V is not None:
            inside = V.mT @ of_V
            inner = inner + _over_gaps((inside - inside.mT) / 2, values)
        return V @ inner @ V.mT, None


@in_float32_on_cpu
def eigh(A: Tensor, UPLO: str = "L") -> Any:
    """Return a symmetric matrix's eigenvalues, ascending, and its eigenvectors as columns.

    Only the lower ("L") or upper ("U") triangle is read. Each vector is unique only up to its sign.
    """
    _check_matrices("eigh", A)
    if UPLO not in ("L", "U", "l", "u"):
        raise _refuse("eigh", f"UPLO must be 'L' or 'U', got {UPLO!r}")
    values, vectors = LinalgEigh.apply(A, UPLO)
    return named_result("linalg_eigh", eigenvalues=values, eigenvectors=vectors)


@in_float32_on_cpu
def eigvalsh(A: Tensor, UPLO: str = "L") -> Tensor:
    """Return a symmetric matrix's eigenvalues, ascending."""
    values: Tensor = eigh(A, UPLO).eigenvalues
    return values


def _is_significant(values: Tensor, A: Tensor, atol: float | None, rtol: float | None) -> Tensor:
    """Which of a matrix's singular values are more than rounding error."""
    if rtol is None:
        rtol = 0.0 if atol else finfo(A.dtype).eps * max(A.shape[-2:])
    return values > (values[..., :1] * rtol).clamp(min=atol or 0.0)


@in_float32_on_cpu
def matrix_rank(A: Tensor, *, atol: float | None = None, rtol: float | None = None) -> Tensor:
    """Count the singular values above `atol`, and above `rtol` times the largest."""
    _check_matrices("matrix_rank", A, square=False)
    return _is_significant(svdvals(A.detach()), A, atol, rtol).sum(-1)


class LinalgPinv(Function):
    @staticmethod
    def forward(ctx: Any, A: Tensor, atol: float | None, rtol: float | None) -> Any:
        U, S, Vh = svd(A, full_matrices=False)
        inverse = Vh.mT * where(_is_significant(S, A, atol, rtol), 1 / S, 0.0).unsqueeze(-2) @ U.mT
        ctx.save_for_backward(A, inverse)
        return inverse

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> Any:
        # Not through `svd`, whose gradient is NaN where singular values repeat.
        (A, P), G = ctx.saved_tensors, grads[0].mT
        outside_columns, outside_rows = G - A @ (P @ G), G - (G @ P) @ A
        return outside_columns @ (P @ P.mT) + P.mT @ (P @ outside_rows - (G.mT @ P.mT)), None, None


@never_autocast
def pinv(
    A: Tensor, rcond: float | None = None, *, atol: float | None = None, rtol: float | None = None
) -> Tensor:
    """Return the pseudoinverse, without the singular values that `matrix_rank` drops. `rcond` is `rtol`."""
    _check_matrices("pinv", A, square=False)
    return LinalgPinv.apply(A, atol, rtol if rcond is None else rcond)  # type: ignore[no-any-return]


@in_float32_on_cpu
def lstsq(A: Tensor, B: Tensor, rcond: float | None = None) -> Any:
    """Return, as `solution`, the smallest X that brings `A @ X` nearest to B. B may hold vectors.

    `residuals` and `singular_values` are empty, as they are from PyTorch's default driver.
    """
    _check_matrices("lstsq", A, square=False)
    require_tensor("linalg.lstsq", B=B)
    holds_vectors = B.ndim == 1 or B.shape == A.shape[:-1]
    X = pinv(A, rcond) @ (B.unsqueeze(-1) if holds_vectors else B)
    return named_result(
        "linalg_lstsq",
        solution=X.squeeze(-1) if holds_vectors else X,
        residuals=A.new_zeros(0),
        rank=matrix_rank(A, rtol=rcond),
        singular_values=A.new_zeros(0),
    )


def matrix_power(A: Tensor, n: int) -> Tensor:
    """Return a square matrix multiplied by itself `n` times; if `n` is negative, its inverse is."""
    require_tensor("linalg.matrix_power", A=A)
    if A.ndim < 2 or A.shape[-1] != A.shape[-2]:
        raise _refuse("matrix_power", "A must be a square matrix, or a batch of them", A=A)
    n = integer("n", n)
    if n == 0:
        return where(zeros_like(A).bool(), A, _identity(A))  # of A's shape, and in its history
    base = power = inv(A) if n < 0 else A.clone()
    for bit in f"{abs(n):b}"[1:]:
        power = power @ power @ base if bit == "1" else power @ power
    return power


@promoted_on_gpu
def cross(input: Tensor, other: Tensor, *, dim: int = -1) -> Tensor:
    """Return the cross products of vectors of length 3."""
    require_tensor("linalg.cross", input=input, other=other)
    if input.ndim != other.ndim or input.size(dim) != 3 or other.size(dim) != 3:
        problem = f"expected as many dimensions as each other, and length 3 in dimension {dim}"
        raise _refuse("cross", problem, input=input, other=other)
    return input.roll(-1, dim) * other.roll(1, dim) - input.roll(1, dim) * other.roll(-1, dim)


def _measurable(function: str, x: Tensor, dtype: dtypes.dtype | None) -> Tensor:
    require_tensor(f"linalg.{function}", input=x)
    if not (x.is_floating_point() and (dtype or x.dtype).is_floating_point):
        raise _refuse(function, "expected floating-point numbers; convert them with .float()", input=x)
    return x if dtype is None else x.to(dtype)


def vector_norm(
    x: Tensor,
    ord: float = 2,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """Return `sum(abs(x) ** ord) ** (1 / ord)`, over some dimensions or all. `ord` may be 0 or infinite."""
    if isinstance(ord, str):
        raise TypeError(f"linalg.vector_norm: ord must be a number, got {ord!r}")
    return _measurable("vector_norm", x, dtype).norm(ord, dim, keepdim)


@in_float32_on_gpu
def matrix_norm(
    A: Tensor,
    ord: float | str = "fro",
    dim: Sequence[int] = (-2, -1),
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """Return a matrix's norm: "fro", "nuc", or the operator norm of order ±1, ±2 or ±inf."""
    A = _measurable("matrix_norm", A, dtype)
    dims = [dim_of("linalg.matrix_norm", A, each) for each in dim]
    if len(dims) != 2 or dims[0] == dims[1]:
        raise _refuse("matrix_norm", f"dim must name two different dimensions, got {dim}", A=A)
    matrices = A.movedim(dims, (-2, -1))
    if ord == "fro":
        norms = vector_norm(matrices, 2, (-2, -1))
    elif ord == "nuc":
        norms = svdvals(matrices).sum(-1)
    elif not isinstance(ord, str) and abs(ord) in (1, 2, math.inf):
        sizes = svdvals(matrices) if abs(ord) == 2 else matrices.abs().sum(-2 if abs(ord) == 1 else -1)
        norms = sizes.amax(-1) if ord > 0 else sizes.amin(-1)
    else:
        raise _refuse("matrix_norm", f"ord must be 'fro', 'nuc', ±1, ±2 or ±inf, got {ord!r}")
    return norms.unsqueeze(min(dims)).unsqueeze(max(dims)) if keepdim else norms


def norm(
    A: Tensor,
    ord: float | str | None = None,
    dim: int | Sequence[int] | None = None,
    keepdim: bool = False,
    *,
    dtype: dtypes.dtype | None = None,
) -> Tensor:
    """Return `vector_norm` over one dimension, or `matrix_norm` over two.

    With neither `ord` nor `dim`, it is the Euclidean length of all the elements.
    """
    require_tensor("linalg.norm", A=A)
    if ord is None and dim is None:
        return vector_norm(A, 2, None, keepdim, dtype=dtype)
    dims = tuple(range(A.ndim)) if dim is None else tuple(dim) if isinstance(dim, Sequence) else (dim,)
    if len(dims) == 2:
        return matrix_norm(A, "fro" if ord is None else ord, dims, keepdim, dtype=dtype)
    if len(dims) != 1 or isinstance(ord, str):
        problem = "expected one dimension for a vector norm, or two for a matrix norm"
        raise _refuse("norm", f"{problem}, got ord={ord!r} over {len(dims)}", A=A)
    return vector_norm(A, 2 if ord is None else ord, dims, keepdim, dtype=dtype)


for _name in __all__:
    if _name != "LinAlgError":
        globals()[_name] = exported(globals()[_name], _name, __name__)
