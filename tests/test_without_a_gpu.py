import importlib
import subprocess
import sys
import types

import pytest

import inbook
from inbook import cuda
from inbook.backend import gpu
from tests.core.twins import as_in_pytorch


def test_programs_that_ask_choose_the_cpu():
    backends, accelerator = inbook.backends, inbook.accelerator
    assert not any(
        each.is_available() for each in (cuda, accelerator, inbook.mps, backends.mps, backends.cudnn)
    )
    assert not (cuda.is_bf16_supported() or backends.mps.is_built() or backends.cuda.is_built())
    assert cuda.device_count() == accelerator.device_count() == 0
    assert accelerator.current_accelerator() is None
    assert cuda.memory_allocated() == cuda.max_memory_allocated() == 0
    assert cuda.memory_reserved() == cuda.max_memory_reserved() == 0
    cuda.reset_peak_memory_stats()
    assert (cuda.is_initialized(), cuda.get_rng_state_all()) == (False, [])


def test_choosing_the_cpu_changes_nothing():
    inbook.set_default_device("cpu")
    with inbook.device("cpu") as chosen:
        x = inbook.ones(1)
    assert x.device == chosen == inbook.get_default_device() and x.pin_memory() is x
    assert (inbook.version.cuda, inbook.version.hip, inbook.backends.cudnn.version()) == (None, None, None)


@pytest.mark.parametrize(
    "call",
    [
        cuda.synchronize,
        cuda.init,
        cuda.current_device,
        cuda.get_device_name,
        cuda.get_rng_state,
        cuda.mem_get_info,
        cuda.Event,
        cuda.device(0).__enter__,
        lambda: cuda.set_device(0),
        lambda: inbook.ones(1).cuda(),
        lambda: inbook.set_default_device("cuda"),
        inbook.device("cuda").__enter__,
        lambda: inbook.random.fork_rng([0]).__enter__(),
    ],
)
def test_what_needs_a_gpu_says_so(call):
    with pytest.raises(RuntimeError, match="no cuda device"):
        call()


def counting(get_device_count):
    card = {"name": b"Tesla P100", "major": 6, "minor": 0}
    runtime = types.SimpleNamespace(getDeviceCount=get_device_count, getDeviceProperties=lambda index: card)
    return types.SimpleNamespace(cuda=types.SimpleNamespace(runtime=runtime))


def no_driver():
    raise RuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")


@pytest.mark.parametrize(
    "is_built, cupy, cause",
    [
        (False, counting(lambda: 1), "built with no nvcc"),
        (True, None, "CuPy can't be imported .* `cuda` extra"),
        (True, counting(no_driver), "finds no GPU .cudaErrorInsufficientDriver"),
        (True, counting(lambda: 0), "finds no GPU$"),
        (True, counting(lambda: 1), "the Tesla P100 is older than Turing"),
    ],
    ids=["no library", "no CuPy", "no driver", "no GPU", "an old GPU"],
)
def test_the_error_names_what_is_missing(monkeypatch, tmp_path, is_built, cupy, cause):
    if is_built:
        (tmp_path / "library").touch()
    monkeypatch.setenv("INBOOK_CUDA_KERNELS", str(tmp_path / "library"))
    monkeypatch.setitem(sys.modules, "cupy", cupy)
    monkeypatch.setattr(gpu, "machine", gpu.Machine())
    with pytest.raises(RuntimeError, match=cause):
        inbook.ones(1).cuda()
    assert not (cuda.is_available() or inbook.backends.cuda.is_built() or inbook.version.cuda)


def test_cupy_is_imported_only_when_a_gpu_is_asked_for(monkeypatch, tmp_path):
    (tmp_path / "cupy.py").write_text("print('CuPy'); raise OSError('a broken installation')")
    monkeypatch.setenv("INBOOK_CUDA_KERNELS", str(tmp_path / "cupy.py"))
    program = (
        f"import sys; sys.path.insert(0, {str(tmp_path)!r});"
        "import inbook.cuda, inbook.backends, inbook.version;"
        "print(inbook.tensor(range(2)), inbook.cuda.memory_allocated()); print(inbook.cuda.is_available())"
    )
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.splitlines() == ["tensor([0, 1]) 0", "CuPy", "False"]


@as_in_pytorch
def test_seeding_the_gpu_leaves_the_cpu_alone(T):
    T.random.manual_seed(1)
    T.cuda.manual_seed(2)
    T.cuda.manual_seed_all(3)
    T.cuda.seed_all()
    T.mps.manual_seed(4)
    T.cuda.empty_cache()
    T.cuda.set_device(-1)
    return T.rand(2), T.random.initial_seed()


@as_in_pytorch
def test_settings_read_back(T):
    cudnn, matmul = T.backends.cudnn, T.backends.cuda.matmul
    seen = [cudnn.enabled, cudnn.deterministic, cudnn.benchmark, cudnn.allow_tf32, matmul.allow_tf32]
    for choice in (True, False):
        matmul.allow_tf32 = cudnn.deterministic = choice
        T.use_deterministic_algorithms(choice)
        seen += [T.get_float32_matmul_precision(), cudnn.deterministic]
        seen.append(T.are_deterministic_algorithms_enabled())
    for precision in ("medium", "highest"):
        T.set_float32_matmul_precision(precision)
        seen.append(matmul.allow_tf32)
    return seen


def test_bad_settings():
    with pytest.raises(ValueError, match="'highest', 'high' or 'medium'"):
        inbook.set_float32_matmul_precision("low")
    with pytest.raises(TypeError, match="True or False"):
        inbook.use_deterministic_algorithms("yes")
    with pytest.raises(TypeError, match="seed"):
        cuda.manual_seed_all("1")


@pytest.mark.parametrize(
    "make",
    [
        lambda: (inbook.GradScaler(), inbook.autocast("cuda")),
        lambda: (cuda.amp.GradScaler(), cuda.amp.autocast()),
    ],
)
def test_mixed_precision_for_a_gpu_switches_itself_off(make):
    with pytest.warns(UserWarning, match="no cuda device"):
        scaler, autocast = make()
    weight = inbook.ones(2, requires_grad=True)
    optimizer = inbook.optim.SGD([weight], lr=0.25)
    with autocast:
        loss = weight @ weight
    scaler.scale(loss).backward()
    scaler.unscale_(optimizer)
    scaler.step(optimizer)
    scaler.update()
    scaler.load_state_dict(scaler.state_dict())
    assert (loss.dtype, weight.tolist()) == (inbook.float32, [0.5, 0.5])
    assert (scaler.is_enabled(), scaler.get_scale()) == (False, 1)


@as_in_pytorch
def test_choosing_an_attention_kernel_keeps_the_result(T):
    attention = importlib.import_module(f"{T.__name__}.nn.attention")
    kinds, x = attention.SDPBackend, T.arange(24.0).view(1, 2, 3, 4).sin()
    results = []
    for choice in (kinds.MATH, [kinds.FLASH_ATTENTION, kinds.EFFICIENT_ATTENTION]):
        with attention.sdpa_kernel(choice):
            results.append(T.nn.functional.scaled_dot_product_attention(x, x, x))
    return results


def test_an_attention_kernel_is_not_chosen_by_name():
    with pytest.raises(TypeError, match="expected an SDPBackend"), inbook.nn.attention.sdpa_kernel("math"):
        pass
