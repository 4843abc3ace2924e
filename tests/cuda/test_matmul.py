"""Matrix products on the GPU, through cuBLAS and on our own kernels."""

import subprocess
import sys

import pytest

import inbook
import inbook.nn.functional as F
from tests.cuda.products import check_against_cpu, drawn
from tests.ops.oracle import FLOATS, assert_same, for_each

FOR_CUBLAS = {
    "plain": (inbook.matmul, (5, 7), (7, 3)),
    "transposed": (lambda a, b: a.T @ b.T, (7, 5), (3, 7)),
    "parts of wider matrices": (lambda a, b: a[1:, 1:8] @ b[:, 2:], (6, 9), (7, 5)),
    "vectors": (lambda a, b, c: (a @ b, c @ a, b @ b), (5, 7), (7,), (5,)),
    "an outer product": (inbook.matmul, (5, 1), (1, 3)),
    "a batch": (inbook.matmul, (2, 3, 4, 5), (2, 3, 5, 6)),
    "one matrix on the left": (inbook.matmul, (4, 5), (3, 5, 2)),
    "batches that broadcast": (inbook.matmul, (2, 1, 3, 4, 5), (4, 1, 5, 2)),
    "heads": (lambda q, k: q.transpose(1, 2) @ k.permute(0, 2, 3, 1), (3, 4, 2, 5), (3, 6, 2, 5)),
    "a bias": (F.linear, (2, 5, 7), (3, 7), (3,)),
    "a bias in packs": (F.linear, (5, 7), (16, 7), (16,)),
    "a bias out of line": (lambda x, w, b: F.linear(x, w, b[1:]), (5, 7), (8, 7), (9,)),
}
FOR_OUR_KERNELS = {
    "no depth": (F.linear, (4, 0), (3, 0), (3,)),
    "no contiguous side": (lambda a, b: a[:, ::2] @ b[:, ::2], (67, 38), (19, 132)),
    "repeated rows": (lambda a, b: a.expand(2, 5, 7) @ b, (2, 1, 7), (2, 7, 3)),
    "deep": (lambda a, b, c: F.linear(a[:, ::2], b, c), (3, 800), (4, 400), (4,)),
    "deep and narrow": (lambda a, b: a[:, ::2] @ b, (3, 800), (400,)),
}


@pytest.fixture
def emulator(is_emulated):
    if is_emulated:
        from cupy.cuda import emulator

        yield emulator
        emulator.emulated_blas_answer(0)
    else:
        yield None


@pytest.mark.parametrize("dtype", [*FLOATS, "int64"])
def test_products_give_the_cpus_values(dtype):
    cases = FOR_CUBLAS | FOR_OUR_KERNELS
    for_each(cases, lambda name: check_against_cpu(*cases[name], dtype=dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_batch_at_even_steps_is_one_call_with_no_copy(dtype, emulator):
    left, right = (drawn(shape, dtype).cuda() for shape in ((2, 3, 4, 5), (2, 3, 6, 5)))
    before = emulator and (emulator.emulated_blas_products(), emulator.emulated_launches())
    assert (left @ right.mT).dtype is left.dtype
    if emulator:
        assert (emulator.emulated_blas_products() - 1, emulator.emulated_launches()) == before


def test_tf32_is_used_only_when_permitted(is_emulated, monkeypatch):
    x, identity = inbook.full((256, 256), 1 + 2**-12, device="cuda"), inbook.eye(256).cuda()
    assert_same((x[:8] @ identity).cpu(), x[:8].cpu(), exactly=True)
    monkeypatch.setattr(inbook.backends.cuda.matmul, "allow_tf32", True)
    assert (x[:8] @ identity)[0, 0].item() in ([1] if is_emulated else [1, 1 + 2**-12])  # it may decline
    assert (x[:8].double() @ identity.double())[0, 0].item() == 1 + 2**-12


def test_what_cublas_declines_runs_on_our_kernel_and_its_failures_raise(emulator):
    if emulator:
        emulator.emulated_blas_answer(13)
        with pytest.raises(RuntimeError, match="matmul_float32: the function failed to launch"):
            drawn((2, 2)).cuda() @ drawn((2, 2)).cuda()
        emulator.emulated_blas_answer(15)
    for_each(FOR_CUBLAS, lambda name: check_against_cpu(*FOR_CUBLAS[name], dtype="bfloat16"))


def test_a_machine_with_neither_cublas_nor_cudnn():
    program = """
import sys, inbook
from inbook.backend import gpu
gpu._cublas_path, sys.modules["cudnn"] = lambda: gpu.ffi.NULL, None
x = inbook.ones(1, 1, 3, 3, device="cuda")
print((x @ x).cpu().sum().item(), inbook.nn.functional.conv2d(x, x).item())
print(inbook.backends.cudnn.is_available())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("27.0 9.0\nFalse\n", "")
