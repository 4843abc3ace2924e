"""`inbook.cuda` and its neighbours, where there is a GPU."""

import re

import pytest

import inbook
from inbook import cuda
from inbook.backend import gpu

MIB = 2**20


def test_programs_that_ask_choose_the_gpu():
    assert cuda.is_available() and inbook.accelerator.is_available() and inbook.backends.cuda.is_built()
    assert cuda.device_count() == inbook.accelerator.device_count() > 0
    assert inbook.accelerator.current_accelerator() == inbook.device("cuda")
    assert re.fullmatch(r"1\d\.\d", inbook.version.cuda) and inbook.version.hip is None
    assert not inbook.mps.is_available()
    assert inbook.backends.cudnn.is_available() and inbook.backends.cudnn.version() >= 90000
    cuda.init()
    assert cuda.is_initialized() and cuda.current_device() == 0


def test_the_gpu_is_described():
    found = cuda.get_device_properties(0)
    assert found.name and found.name == cuda.get_device_name("cuda:0") and found.warp_size == 32
    assert (found.major, found.minor) == cuda.get_device_capability(inbook.device("cuda")) >= (7, 5)
    assert cuda.is_bf16_supported() and cuda.is_bf16_supported(False) == (found.major >= 8)
    free, total = cuda.mem_get_info()
    assert 0 < free <= total <= found.total_memory


@pytest.mark.parametrize(
    "call", [cuda.set_device, cuda.get_device_name, cuda.synchronize, cuda.get_rng_state]
)
def test_a_device_must_be_one_of_the_gpus(call):
    with pytest.raises(RuntimeError, match="no cuda:99 device"):
        call(99)
    with pytest.raises(ValueError, match="expected a cuda device"):
        call("cpu")


def test_a_process_keeps_to_the_first_gpu_that_it_uses(monkeypatch):
    machine = gpu.Machine()
    machine._found = 2, ""
    with monkeypatch.context() as patch:
        patch.setattr(gpu, "machine", machine)
        with cuda.device(1):
            assert cuda.current_device() == 1
        assert cuda.current_device() == 0
        cuda.set_device("cuda:1")
        machine.started = True
        with cuda.device(None), cuda.device(-1), cuda.device("cuda"):
            assert (cuda.current_device(), cuda.memory_allocated(0)) == (1, 0)
        with pytest.raises(RuntimeError, match="a process uses one GPU, and this one has cuda:1"):
            cuda.set_device(0)


def test_the_memory_figures_follow_a_tensor(no_garbage):
    inbook.ones(1, device="cuda")
    cuda.empty_cache()
    cuda.reset_peak_memory_stats()
    before = cuda.memory_allocated()
    x = inbook.empty(8 * MIB, dtype=inbook.uint8, device="cuda")
    view = x[5:]
    del x
    assert cuda.memory_allocated() == before + 8 * MIB <= cuda.memory_reserved()
    del view
    assert (cuda.memory_allocated(), cuda.max_memory_allocated()) == (before, before + 8 * MIB)
    reserved = cuda.memory_reserved()
    cuda.empty_cache()
    assert cuda.memory_reserved() <= reserved == cuda.max_memory_reserved()
    cuda.reset_peak_memory_stats()
    assert (cuda.max_memory_allocated(), cuda.max_memory_reserved()) == (before, cuda.memory_reserved())


@pytest.mark.parametrize("size", [2**40, 2**61])
def test_out_of_memory_is_pytorchs_error(size):
    assert cuda.OutOfMemoryError is inbook.OutOfMemoryError
    with pytest.raises(cuda.OutOfMemoryError, match="CUDA out of memory"):
        inbook.empty(size, device="cuda")


def test_events_time_the_work_between_them():
    start, end, untimed = cuda.Event(enable_timing=True), cuda.Event(True, blocking=True), cuda.Event()
    assert start.query()
    start.record()
    with pytest.raises(ValueError, match="recorded first"):
        start.elapsed_time(end)
    inbook.ones(1000, device="cuda")
    end.record()
    untimed.record()
    assert start.elapsed_time(end) > 0 and end.query()
    with pytest.raises(ValueError, match="enable_timing"):
        start.elapsed_time(untimed)
    with pytest.raises(TypeError, match="expected an Event"):
        start.elapsed_time(3)
    with pytest.raises(TypeError, match="default stream"):
        start.record(1)


@pytest.mark.parametrize("wait", [cuda.synchronize, inbook.accelerator.synchronize])
def test_waiting_raises_what_the_gpu_has_found(wait):
    x, index = inbook.ones(3, device="cuda"), inbook.tensor([7], device="cuda")
    with pytest.raises(IndexError, match="7"):
        x[index]
        wait()


def test_seeds_and_states_repeat_the_gpus_numbers():
    def draw():
        return inbook.rand(3, device="cuda").tolist()

    cuda.manual_seed(5)
    first, state, states = draw(), cuda.get_rng_state(), cuda.get_rng_state_all()
    with inbook.random.fork_rng([0]):
        second = draw()
    assert draw() == second != first
    cuda.set_rng_state(state)
    assert draw() == second
    cuda.set_rng_state_all(states)
    inbook.mps.manual_seed(5)
    assert draw() == second
    cuda.manual_seed_all(5)
    assert (cuda.initial_seed(), draw()) == (5, first)
    for reseed in (cuda.seed, cuda.seed_all):
        cuda.manual_seed(5)
        reseed()
        assert cuda.initial_seed() != 5


@pytest.mark.parametrize("look", [cuda.memory_allocated, cuda.synchronize, lambda: cuda.Event().record()])
def test_a_compiled_step_does_not_skip_a_look_at_the_gpu(look):
    x = inbook.ones(2, device="cuda")
    step = inbook.compile(lambda x: (look(), x + 1)[1])
    with pytest.warns(UserWarning, match="GPU|CUDA"):
        for _ in range(3):
            step(x)
