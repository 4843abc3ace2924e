"""Mixed precision on the GPU. PyTorch's fake tensors tell what its autocast would give there."""

import contextlib
import logging

import numpy as np
import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

import inbook
from inbook import nn
from inbook.nn import functional as F
from tests.amp.programs import FACTORS, LAYERS, SMALL, dtypes_of, scaled_steps, training
from tests.compiler.twins import both_ways
from tests.core.twins import assert_same
from tests.cuda.traffic import Traffic
from tests.ops.oracle import TOLERANCES, for_each
from tests.ops.rows import both_inputs, families

pytestmark = pytest.mark.filterwarnings("error:.*(runs eagerly|switched off)")


@contextlib.contextmanager
def pytorchs_autocast():
    """Its `autocast` would switch itself off, for want of a GPU."""
    torch.set_autocast_enabled("cuda", True)
    logging.disable()
    try:
        with FakeTensorMode(allow_non_fake_inputs=True):
            yield
    finally:
        logging.disable(logging.NOTSET)
        torch.set_autocast_enabled("cuda", False)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_the_table_of_ops_gives_pytorchs_dtypes():
    compared = []

    def check(case):
        row, dtype = case
        ours, theirs = both_inputs(row, dtype, device="cuda")
        try:
            with pytorchs_autocast():
                wanted = row.run(torch, [torch.empty(x.shape, dtype=x.dtype, device="cuda") for x in theirs])
        except (RuntimeError, AssertionError):  # it needs values, or a PyTorch that was built for CUDA
            return
        with inbook.autocast("cuda"):
            assert dtypes_of(row.run(inbook, ours)) == dtypes_of(wanted)
        compared.append(row)

    table = families()
    cases = [(row, "float16") for rows in table.values() for row in rows if "bitwise" not in row.expression]
    cases += [(row, "float32") for name in ("matmul", "products") for row in table[name]]
    # Rows that differ only in their shapes would tell nothing more.
    for_each({(row.expression, dtype): (row, dtype) for row, dtype in cases}.values(), check)
    assert len(compared) > 350


@pytest.mark.parametrize(
    "layer", [each for each in LAYERS if "Transformer" not in each and "Norm" not in each]
)
def test_a_layer_runs_in_the_lower_precision(layer):
    with inbook.device("cuda"), inbook.autocast("cuda", inbook.bfloat16):
        found = dtypes_of(eval(layer, {"nn": nn, "x": inbook.ones(3, 2, 4)}))
    assert set(found[:1] if "Attention" in layer else found) == {"torch.bfloat16"}


def test_each_device_has_its_own_autocast():
    here, there = inbook.ones(2, 2), inbook.ones(2, 2, device="cuda")
    with inbook.cuda.amp.autocast():
        assert inbook.is_autocast_enabled() and not inbook.is_autocast_enabled("cpu")
        assert dtypes_of([here @ here, there @ there, here.half().sum(), 1 / there.half()]) == dtypes_of(
            [here, there.half(), here.half(), there]
        )
        with inbook.autocast("cpu"):
            assert dtypes_of([here @ here, there @ there]) == ["torch.bfloat16", "torch.float16"]
    with inbook.autocast("cpu"):
        assert (there @ there).dtype is inbook.float32


def test_a_chosen_dtype_and_a_write_in_place_are_left_alone():
    x = inbook.ones(2, device="cuda", dtype=inbook.float16)
    with inbook.autocast("cuda"):
        results = x.sum(dtype=x.dtype), x.softmax(0, x.dtype), x.clone().exp_(), x.clone().cumsum_(0)
        assert set(dtypes_of(results)) == {"torch.float16"}
        assert x.dot(x.float()).dtype is inbook.tensordot(x, x.float(), 1).dtype is inbook.float32


def test_binary_cross_entropy_is_refused():
    x = inbook.full((2,), 0.5)
    with inbook.autocast("cuda"):
        assert F.binary_cross_entropy(x, x).item() == pytest.approx(np.log(2))
        with pytest.raises(RuntimeError, match=r"unsafe to autocast.*with_logits"):
            nn.BCELoss()(x.cuda(), x.cuda())


def test_the_older_decorators_of_a_function():
    class Square(inbook.autograd.Function):
        forward = staticmethod(inbook.cuda.amp.custom_fwd(cast_inputs=inbook.float32)(lambda ctx, x: x @ x))
        backward = staticmethod(inbook.cuda.amp.custom_bwd(lambda ctx, gradient: gradient * 2))

    x = inbook.ones(1, 1, device="cuda", dtype=inbook.float16, requires_grad=True)
    with inbook.autocast("cuda"):
        result = Square.apply(x)
    result.backward()
    assert (result.dtype, x.grad.item()) == (inbook.float32, 2)


@pytest.mark.parametrize("optimiser", ["damped SGD", "AdamW", "NAdam"])
def test_steps_skips_and_scales_are_pytorchs(optimiser):
    assert_same(list(scaled_steps(inbook, optimiser, "cuda")), list(scaled_steps(torch, optimiser)), 1e-5)


def test_a_scaled_step_never_waits():
    layer, scaler = nn.Linear(2, 2).cuda(), inbook.GradScaler()
    optimizer, x = inbook.optim.Adam(layer.parameters()), inbook.ones(2, device="cuda")
    with Traffic() as traffic:
        with inbook.autocast("cuda"):
            loss = layer(x).sum()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    assert (traffic.waits, traffic.on_host, scaler.get_scale()) == (0, set(), 2**15)


def test_a_group_with_no_gradients_or_on_the_cpu_is_skipped_too():
    for other in ("cuda", "cpu"):
        used, unused = (inbook.ones(2, device=each, requires_grad=True) for each in ("cuda", other))
        optimizer, scaler = inbook.optim.SGD([{"params": used}, {"params": unused}], 1), inbook.GradScaler()
        for factor in (np.inf, 1):
            optimizer.zero_grad()
            scaler.scale(used.sum() * factor).backward()
            scaler.step(optimizer)
            scaler.update()
        assert (used.tolist(), unused.tolist()) == ([0, 0], [1, 1])


def test_a_replay_skips_and_rescales():
    (step,) = both_ways(lambda compile: scaled_steps(inbook, "AdamW", "cuda", compile))
    assert step.replays >= len(FACTORS) - 3


def test_a_compiled_function_follows_the_default_device():
    ones = inbook.compile(lambda: inbook.ones(2) + 1)
    for device in ("cpu", "cuda", "cpu"):
        with inbook.device(device):
            assert {ones().device.type for _ in range(12)} == {device}


@pytest.mark.parametrize(("name", "dtype"), list(zip(SMALL, ["float16", "bfloat16"] * 3, strict=True)))
def test_a_workload_trains_as_on_the_cpu(name, dtype):
    there, here = (training(inbook, name, dtype, device) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(there, here, rtol=TOLERANCES[dtype])
