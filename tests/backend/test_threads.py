import multiprocessing
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import inbook
from benchmarks.workloads import WORKLOADS

F = inbook.nn.functional


@pytest.fixture(autouse=True)
def restore_thread_count():
    count = inbook.get_num_threads()
    yield
    inbook.set_num_threads(count)


def trained_bits(name, sizes):
    inbook.manual_seed(0)
    model, x, y, loss_of, optimiser = WORKLOADS[name](inbook, **sizes)
    for _ in range(2):
        optimiser.zero_grad()
        loss_of(F.dropout(model(x), 0.1), y).backward()
        optimiser.step()
    return [tensor.numpy().tobytes() for tensor in model.state_dict().values()]


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("tiny", {"width": 150, "batch": 900}),
        ("mlp", {"width": 333, "batch": 257}),
        ("cnn", {"width": 21, "batch": 19}),
        ("cnn", {"width": 75, "batch": 1}),
        ("resnet", {"width": 11, "batch": 7}),
    ],
)
def test_any_thread_count_gives_the_same_bits(name, sizes):
    results = []
    for count in (1, 2, 5):
        inbook.set_num_threads(count)
        results.append(trained_bits(name, sizes))
    assert results[0] == results[1] == results[2]


def test_long_sums_have_the_same_bits_on_any_thread_count():
    x = inbook.randn(1500, 701, dtype=inbook.float64)
    results = set()
    for count in (1, 2, 5):
        inbook.set_num_threads(count)
        results.add(
            b"".join(total.numpy().tobytes() for total in (x.sum(), x.sum(0), x.sum(1), x.t().mean()))
        )
    assert len(results) == 1


def gradient_bits(seed):
    generator = inbook.Generator().manual_seed(seed)
    images = inbook.randn(8, 5, 24, 24, generator=generator)
    weight = inbook.randn(12, 5, 3, 3, generator=generator, requires_grad=True)
    for _ in range(20):
        F.max_pool2d(F.conv2d(images, weight).relu(), 2).flatten(1).square().mean().backward()
    return weight.grad.numpy().tobytes()


def test_several_python_threads_call_at_once():
    alone = [gradient_bits(seed) for seed in range(8)]
    with ThreadPoolExecutor(8) as threads:
        assert list(threads.map(gradient_bits, range(8))) == alone


def test_threads_draw_from_one_generator_without_repeats():
    inbook.manual_seed(1)
    alone = inbook.rand(400_000).numpy()
    inbook.manual_seed(1)
    with ThreadPoolExecutor(4) as threads:
        together = np.concatenate(list(threads.map(lambda _: inbook.rand(10_000).numpy(), range(40))))
    np.testing.assert_array_equal(np.sort(together), np.sort(alone))


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_the_pool_works_in_a_forked_child():
    inbook.set_num_threads(2)
    wanted = gradient_bits(0)
    with multiprocessing.get_context("fork").Pool(1) as child:
        assert child.apply_async(gradient_bits, (0,)).get(timeout=60) == wanted


INTERRUPTED = """
import signal, inbook
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored
x = inbook.ones(300, 300, requires_grad=True)
for _ in range(20):
    try:
        print("running", flush=True)
        while True:
            (x @ x).tanh().sum().backward()
    except KeyboardInterrupt:
        pass
x.grad = None
(x @ x).sum().backward()
print(x.grad.mean().item())
"""


def test_ctrl_c_stops_a_loop_and_leaves_everything_usable():
    with subprocess.Popen([sys.executable, "-c", INTERRUPTED], stdout=subprocess.PIPE, text=True) as child:
        try:
            for delay in np.linspace(0, 0.01, 20):
                assert child.stdout.readline() == "running\n"
                with pytest.raises(subprocess.TimeoutExpired):
                    child.wait(delay)
                child.send_signal(signal.SIGINT)
            assert child.stdout.readline() == "600.0\n"
        finally:
            child.kill()


def test_flushing_denormals_does_not_outlast_a_kernel():
    tiny = inbook.full((300, 300), 1e-40)
    tiny @ tiny
    assert np.float32(1e-40) * np.float32(2) > 0
    assert bool((tiny * 2 > 0).all())


@pytest.mark.parametrize("count", [0, -1, 2**40])
def test_a_bad_thread_count_is_refused(count):
    with pytest.raises(RuntimeError, match="must be positive"):
        inbook.set_num_threads(count)


def test_backward_from_several_threads_loses_no_gradient():
    weight = inbook.ones(200_000, requires_grad=True)
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(lambda _: weight.sum().backward(), range(400)))
    assert (weight.grad.min().item(), weight.grad.max().item()) == (400, 400)
