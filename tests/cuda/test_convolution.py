"""Convolution on the GPU, through cuDNN and on our own kernels."""

import functools

import pytest

import inbook
import inbook.nn.functional as F
from inbook.backend import gpu
from inbook.backend.cudnn.graphs import Graph, _handle, frontend
from tests.compiler.twins import both_ways
from tests.cuda.products import check_against_cpu, drawn, results_on
from tests.ops.oracle import assert_same, for_each

pytestmark = pytest.mark.filterwarnings("error:cuDNN failed")


def conv(**settings):
    return functools.partial(F.conv2d, **settings)


def off_by_one(x, weight):
    return F.conv2d(x[1:].view(2, 4, 5, 3).permute(0, 3, 1, 2), weight)


CASES = {
    "padded": (conv(padding=1), (2, 3, 5, 6), (8, 3, 3, 3), (8,)),
    "one channel": (conv(), (2, 1, 5, 6), (3, 1, 2, 3), (3,)),
    "pointwise with a stride": (conv(stride=2), (2, 4, 5, 6), (3, 4, 1, 1)),
    "uneven settings": (conv(stride=(2, 3), padding=(2, 1), dilation=(1, 2)), (2, 3, 7, 9), (4, 3, 3, 2)),
    "stride and dilation with a factor": (conv(stride=(4, 1), dilation=2), (1, 3, 14, 5), (3, 3, 5, 2)),
    "groups": (conv(groups=2, padding=1), (2, 6, 4, 4), (8, 3, 3, 3), (8,)),
    "depthwise": (conv(groups=4, stride=2, padding=1), (2, 4, 6, 5), (4, 1, 3, 3), (4,)),
    "more padding after": (conv(padding="same"), (2, 3, 4, 5), (3, 3, 2, 4)),
    "the same in groups": (conv(padding="same", groups=2), (2, 4, 4, 5), (6, 2, 2, 2)),
    "a signal": (functools.partial(F.conv1d, padding=2), (2, 3, 9), (4, 3, 3)),
    "transposed": (lambda x, w: F.conv_transpose2d(x, w, None, 2, 1, 1), (2, 3, 3, 4), (3, 4, 3, 3)),
    "cropped": (
        lambda x, w: F.conv_transpose2d(x, w, output_padding=1, dilation=2),
        (1, 3, 3, 3),
        (3, 3, 2, 2),
    ),
    "an image out of line": (off_by_one, (121,), (4, 3, 2, 2)),
    "no images": (conv(), (0, 3, 4, 4), (4, 3, 3, 3)),
}
LARGER = {
    "several tiles": (conv(padding=1), (1, 17, 9, 8), (66, 17, 2, 2), (66,)),
    "the weight's gradient in shares": (conv(groups=2), (3, 2, 12, 13), (6, 1, 2, 2)),
    "depthwise in shares": (conv(groups=2), (3, 2, 12, 13), (2, 1, 2, 2)),
    "the depth in shares": (conv(), (1, 30, 3, 4), (30, 30, 3, 3), (30,)),
}


@pytest.mark.parametrize(
    ("dtype", "cudnn"),
    [("float32", True), ("float16", True), ("bfloat16", True), ("float32", False), ("float64", True)],
)
def test_convolutions_give_the_cpus_values(dtype, cudnn, monkeypatch):
    monkeypatch.setattr(inbook.backends.cudnn, "enabled", cudnn)
    for_each(CASES, lambda name: check_against_cpu(*CASES[name], dtype=dtype))


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
def test_our_kernels_at_larger_sizes(dtype, monkeypatch):
    monkeypatch.setattr(inbook.backends.cudnn, "enabled", False)
    for_each(LARGER, lambda name: check_against_cpu(*LARGER[name], dtype=dtype))


def test_the_settings_choose_among_cudnns_engines(is_emulated, monkeypatch):
    cudnn, inputs = inbook.backends.cudnn, [drawn((2, 4, 5, 5)), drawn((4, 4, 3, 3))]

    def barred(dtype=inbook.float32):
        """The notes that the last of the three operations barred, or None if cuDNN had no part."""
        before = frontend().executed.total()
        results_on("cuda", F.conv2d, [x.to(dtype) for x in inputs])
        assert frontend().executed.total() - before in (0, 3)
        return (
            frontend().last_barred - {"DOWN_CONVERT_INPUTS"} if frontend().executed.total() > before else None
        )

    if is_emulated:
        assert cudnn.is_available()
        assert (barred(), barred(inbook.float16), barred(inbook.float64)) == ({"TENSOR_CORE"}, set(), None)
        monkeypatch.setattr(cudnn, "allow_tf32", True)
        assert barred() == set()
        with monkeypatch.context() as patch:
            patch.setattr(inbook._settings, "_is_deterministic", True)
            assert barred() == {"NONDETERMINISTIC"}
        with monkeypatch.context() as patch:
            patch.setattr(cudnn, "enabled", False)
            assert barred() is None
    monkeypatch.setattr(cudnn, "deterministic", True)
    assert not is_emulated or barred() == {"NONDETERMINISTIC"}
    for first, second in zip(*(results_on("cuda", F.conv2d, inputs) for _ in range(2)), strict=True):
        assert_same(first.cpu(), second.cpu(), exactly=True)


def test_a_failure_in_cudnn_warns_and_leaves_our_kernel(monkeypatch):
    def fail(graph):
        raise RuntimeError("CUDNN_STATUS_SUBLIBRARY_LOADING_FAILED")

    if not inbook.backends.cudnn.is_available():
        pytest.skip("needs cuDNN")
    monkeypatch.setattr(frontend().pygraph, "build_plans", fail)
    with pytest.warns(UserWarning, match="slower kernel.*LOADING_FAILED"):
        check_against_cpu(F.conv2d, (1, 2, 3, 11), (5, 2, 1, 7))


@pytest.mark.filterwarnings("error:.*runs eagerly")
@pytest.mark.parametrize("cudnn", [True, False])
def test_a_compiled_step_replays_its_convolutions(cudnn, monkeypatch):
    monkeypatch.setattr(inbook.backends.cudnn, "enabled", cudnn)
    monkeypatch.setattr(inbook.backends.cudnn, "deterministic", True)

    def scenario(compile):
        weight, bias = (drawn(shape).cuda().requires_grad_() for shape in ((4, 3, 3, 3), (4,)))

        @compile
        def step(x):
            out = F.conv2d(x := x.detach().requires_grad_(), weight, bias, stride=2)
            return out, inbook.autograd.grad(out, (x, weight), out)

        for seed in range(5):
            yield step(drawn((2, 3, 5, 5), seed=seed).cuda())

    (step,) = both_ways(scenario)
    assert step.replays >= 3


def test_cudnn_never_builds_in_a_capture_or_with_a_dead_stream(is_emulated, monkeypatch):
    if not is_emulated:
        pytest.skip("looks at the stand-ins")
    cuda, build, builds = gpu.machine.cupy.cuda, Graph.build, []

    def checked(graph, *arguments):
        builds.append((any(each.is_capturing() for each in cuda._streams.values()), _handle().stream))
        return build(graph, *arguments)

    monkeypatch.setattr(Graph, "build", checked)
    x, weight = drawn((1, 2, 3, 13)).cuda(), drawn((2, 2, 1, 6)).cuda()
    step = inbook.compile(lambda x: F.conv2d(x, weight))
    for number in range(7):
        monkeypatch.setattr(inbook.backends.cudnn, "deterministic", number >= 5)
        step(x)
    is_capturing, stream = builds[-1]
    assert not is_capturing and stream and stream in cuda._streams
