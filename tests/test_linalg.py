import math

import numpy as np
import pytest
import torch

import inbook
from tests.core.twins import assert_agree, assert_same, eighths

SQUARE, ANY = [(1, 1), (3, 3), (2, 3, 3)], [(3, 3), (4, 2), (2, 4), (2, 4, 3)]


def matrix(T, shape, seed=0):
    return T.tensor(np.random.default_rng(seed).normal(size=shape), requires_grad=True)


def positive(T, A):
    return A @ A.mT + T.eye(A.shape[-1])


def svd_less_signs(T, A, full_matrices):
    U, S, Vh = T.linalg.svd(A, full_matrices)
    U, Vh = U[..., : S.shape[-1]], Vh[..., : S.shape[-1], :]
    return U * U, S, Vh * Vh, U @ Vh


def eigh_less_signs(T, A, triangle):
    found = T.linalg.eigh(A, triangle)
    return found.eigenvalues, found.eigenvectors**2


CALLS = {
    "inv": (lambda T, A: T.linalg.inv(A), SQUARE),
    "det": (lambda T, A: T.linalg.det(A), SQUARE),
    "slogdet": (lambda T, A: T.linalg.slogdet(A), SQUARE),
    "solve": (lambda T, A: T.linalg.solve(A, A.sin()[..., :2]), SQUARE),
    "solve for vectors": (lambda T, A: T.linalg.solve(A, A.sin().sum(-1)), SQUARE),
    "solve for one vector": (lambda T, A: T.linalg.solve(A, A.flatten()[-3:].cos()), SQUARE[1:]),
    "solve, broadcast": (lambda T, A: T.linalg.solve(A, T.stack([A, A * A]).unsqueeze(1)), SQUARE),
    "solve on the right": (lambda T, A: T.linalg.solve(A, A.cos()[..., :1, :], left=False), SQUARE),
    "solve_triangular": (
        lambda T, A: (
            T.linalg.solve_triangular(A, A.sin(), upper=True),
            T.linalg.solve_triangular(
                A, A.flatten(0, -2)[:2].cos(), upper=False, left=False, unitriangular=True
            ),
        ),
        SQUARE,
    ),
    "multi_dot": (lambda T, A: T.linalg.multi_dot([A[0], A.mT, A, A[1]]), [(4, 2)]),
    "cholesky": (lambda T, A: T.linalg.cholesky(positive(T, A)), SQUARE),
    "upper cholesky": (lambda T, A: T.linalg.cholesky(positive(T, A), upper=True), SQUARE),
    "qr": (lambda T, A: T.linalg.qr(A), ANY),
    "complete qr": (lambda T, A: T.linalg.qr(A, "complete"), [(3, 3), (2, 4)]),
    "svd": (lambda T, A: svd_less_signs(T, A, True), ANY),
    "reduced svd": (lambda T, A: svd_less_signs(T, A, False), ANY),
    "svdvals": (lambda T, A: T.linalg.svdvals(A), ANY),
    "eigh": (lambda T, A: eigh_less_signs(T, A + A.mT, "L"), SQUARE),
    "eigvalsh of one triangle": (lambda T, A: T.linalg.eigvalsh(A, "U"), SQUARE),
    "pinv": (lambda T, A: T.linalg.pinv(A), ANY),
    "pinv of low rank": (lambda T, A: T.linalg.pinv(A @ A.mT), [(4, 2)]),
    "lstsq": (lambda T, A: T.linalg.lstsq(A, A.sin().sum(-1)).solution, ANY),
    "matrix_power": (lambda T, A: tuple(T.linalg.matrix_power(A, n) for n in (1, 2, 5, -3)), SQUARE),
    "cross": (lambda T, A: T.linalg.cross(A, A.sin().sum(0, True), dim=1), SQUARE[1:]),
    "matrix norms": (
        lambda T, A: tuple(
            T.linalg.matrix_norm(A, ord) for ord in ("fro", "nuc", 1, -1, 2, -2, math.inf, -math.inf)
        ),
        ANY,
    ),
    "vector norms": (
        lambda T, A: tuple(T.linalg.vector_norm(A, ord, -1) for ord in (1, 2, 3, 0.5, -1, math.inf)),
        ANY,
    ),
    "norm": (
        lambda T, A: (
            T.linalg.norm(A),
            T.linalg.norm(A, keepdim=True),
            T.linalg.norm(A, dim=0),
            T.linalg.norm(A, axis=1, keepdims=True),
            T.linalg.norm(A, 1, (-1, 0), True),
            T.linalg.norm(A.flatten(), math.inf),
        ),
        ANY,
    ),
}


@pytest.mark.parametrize(
    ("name", "shape"), [(name, shape) for name, (_, shapes) in CALLS.items() for shape in shapes], ids=str
)
def test_values_and_two_derivatives(name, shape):
    def program(T):
        A = matrix(T, shape)
        results = CALLS[name][0](T, A)
        results = results if isinstance(results, tuple) else (results,)
        loss = sum((y * y * eighths(T, 1, *y.shape)).sum() for y in results) + A.pow(3).sum()
        (first,) = T.autograd.grad(loss, A, create_graph=True)
        (second,) = T.autograd.grad(first, A, eighths(T, 2, *shape))
        return [y.detach() for y in (*results, first, second)]

    assert_agree(program, 1e-8)


def test_float32_stays_float32():
    def program(T):
        A = positive(T, matrix(T, (3, 3)).detach().float())
        return [getattr(T.linalg, name)(A) for name in ("inv", "det", "cholesky", "qr", "svdvals", "pinv")]

    assert_agree(program, 1e-5)


def test_results_without_gradients():
    def program(T):
        A, L = matrix(T, (4, 2)).detach(), T.linalg
        return (
            [L.qr(A, "complete"), L.qr(A, "r"), [x.shape for x in L.svd(A)], L.lstsq(A, A.cos())],
            [L.matrix_rank(A @ A.T), L.matrix_rank(A, atol=1.0), L.matrix_rank(A, rtol=0.9), L.pinv(A, 0.9)],
            [L.matrix_power(T.tensor([[[1, 1], [1, 0]]]), n) for n in (0, 10)],
            [L.vector_norm(A.float(), 0, dtype=T.float64), L.det(T.zeros(2, 0, 0)), L.inv(T.zeros(0, 2, 2))],
        )

    assert_agree(program, 1e-10)


def test_a_singular_matrix_has_its_cofactors_as_the_gradient_of_det():
    A = inbook.tensor([[1.0, 2.0], [2.0, 4.0]], requires_grad=True)
    inbook.linalg.det(A).backward()
    assert_same(A.grad, torch.tensor([[4.0, -2.0], [-2.0, 1.0]]), 1e-5)


def test_repeated_values_have_finite_gradients():
    def program(T):
        A = T.eye(3, requires_grad=True)
        return [T.autograd.grad(f(A).sum(), A) for f in (T.linalg.svdvals, T.linalg.eigvalsh, T.linalg.pinv)]

    assert_agree(program, 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda L, ones: L.inv(ones(2, 2)), "singular"),
        (lambda L, ones: L.solve(ones(2, 2), ones(2)), "singular"),
        (lambda L, ones: L.cholesky(-ones(2, 2)), "not positive definite"),
        (lambda L, ones: L.cholesky(ones(2, 2) * math.nan), "NaN|not positive definite"),
        (lambda L, ones: L.svd(ones(2, 2) * math.nan), "NaN or infinity"),
    ],
)
def test_a_matrix_that_has_no_such_factors(call, message):
    for T in (torch, inbook):
        with pytest.raises(T.linalg.LinAlgError, match=message if T is inbook else None):
            call(T.linalg, T.ones)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda L, ones: L.inv(ones(2, 3)), "square"),
        (lambda L, ones: L.matrix_power(ones(2, 3), 2), "square"),
        (lambda L, ones: L.cross(ones(2), ones(2)), "length 3"),
        (lambda L, ones: L.det(ones(2)), "at least 2 dimensions"),
        (lambda L, ones: L.qr(ones(2, 2).long()), r"\.float\(\)"),
        (lambda L, ones: L.qr(ones(2, 2), "raw"), "mode"),
        (lambda L, ones: L.qr(ones(3, 2).requires_grad_(), "complete").Q.sum().backward(), "tall"),
        (lambda L, ones: L.eigh(ones(2, 2), "X"), "UPLO"),
        (lambda L, ones: L.solve(ones(2, 2), ones(3)), "shapes don't fit"),
        (lambda L, ones: L.solve(ones(2, 2, 2), ones(3, 2, 1)), "shapes don't fit"),
        (lambda L, ones: L.solve(ones(2, 2), ones(2).double()), "same dtype"),
        (lambda L, ones: L.norm(ones(2).long()), r"\.float\(\)"),
        (lambda L, ones: L.norm(ones(2, 2, 2), 2), "one dimension"),
        (lambda L, ones: L.norm(ones(2, 2), 3), "ord must be"),
        (lambda L, ones: L.matrix_norm(ones(2, 2), dim=(0, -2)), "different dimensions"),
    ],
)
def test_bad_input(call, message):
    for T in (torch, inbook):
        with pytest.raises(RuntimeError, match=message if T is inbook else None):
            call(T.linalg, T.ones)
