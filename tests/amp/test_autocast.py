import contextlib
import threading

import pytest
import torch

import inbook
from inbook import amp, nn
from inbook.utils.checkpoint import checkpoint
from tests.core.twins import as_in_pytorch

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def settings(T):
    enabled = T.is_autocast_enabled("cpu"), T.is_autocast_enabled("cuda"), T.is_autocast_enabled()
    dtypes = T.get_autocast_dtype("cpu"), T.get_autocast_dtype("cuda")
    return str((enabled, dtypes, T.is_autocast_cache_enabled(), (T.eye(2) @ T.eye(2)).dtype))


@as_in_pytorch
def test_blocks_nest_and_inherit_the_dtype(T):
    seen = [settings(T)]
    with T.autocast("cpu", dtype=T.float16, cache_enabled=False):
        seen.append(settings(T))
        with T.autocast("cpu", enabled=False):
            seen.append(settings(T))
            with T.amp.autocast("cpu"):
                seen.append(settings(T))
        with T.autocast("cuda", enabled=False):
            seen.append(settings(T))
    return [*seen, settings(T)]


@as_in_pytorch
def test_a_decorator_casts_at_each_call_and_an_error_ends_it(T):
    @T.autocast("cpu")
    def run(fails):
        assert not fails
        return settings(T)

    with contextlib.suppress(AssertionError):
        run(True)
    return settings(T), run(False), run(False), run.__name__


@as_in_pytorch
def test_the_settings_can_be_changed_with_no_block(T):
    T.set_autocast_enabled("cpu", True)
    T.set_autocast_dtype("cpu", T.float16)
    T.set_autocast_cache_enabled(False)
    changed = settings(T)
    T.set_autocast_enabled("cpu", False)
    T.set_autocast_dtype("cpu", T.bfloat16)
    T.set_autocast_cache_enabled(True)
    T.clear_autocast_cache()
    return changed, settings(T), T.amp.is_autocast_available("cpu"), T.amp.is_autocast_available("cuda")


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
@as_in_pytorch
def test_the_older_names(T):
    with T.cpu.amp.autocast(dtype=T.float16):
        seen = T.is_autocast_cpu_enabled(), T.get_autocast_cpu_dtype(), T.get_autocast_gpu_dtype()
        return str(seen), settings(T), T.cpu.amp.GradScaler(4.0).state_dict()


@as_in_pytorch
def test_another_thread_is_not_affected(T):
    seen = []
    with T.autocast("cpu"):
        thread = threading.Thread(target=lambda: seen.append(settings(T)))
        thread.start()
        thread.join()
        return seen, settings(T)


@as_in_pytorch
def test_what_is_left_alone(T):
    x = T.full((2, 2), 1 / 3)
    with T.autocast("cpu"):
        return (
            x.double() @ x.double(),
            x.long() @ x.long(),
            x.clone().addmm_(x, x),
            T.mm(x, x, out=T.empty(2, 2)),
            x.bfloat16().prod(dtype=T.float64),
            T.nn.functional.linear(input=x, weight=x, bias=None),
        )


@pytest.mark.parametrize("dtype", [inbook.float64, inbook.int32, torch.float16])
def test_a_dtype_that_is_no_half_never_casts(dtype):
    with pytest.raises((UserWarning, RuntimeError, TypeError), match=r"bfloat16 or|floating-point|PyTorch's"):
        inbook.autocast("cpu", dtype)


def test_mistakes_are_named():
    with pytest.raises(RuntimeError, match="expected a device"):
        inbook.autocast("gpu")
    with pytest.raises(TypeError, match="decorates a function"):
        inbook.autocast("cpu")(inbook.ones(2))
    with pytest.raises(TypeError, match="True or False"):
        inbook.set_autocast_enabled("cpu")
    with inbook.autocast("cpu"):
        with pytest.raises(RuntimeError, match="cannot be multiplied"):
            inbook.ones(2, 3) @ inbook.ones(2, 3)
        assert inbook.is_autocast_enabled("cpu")


def cast_of(weight):
    return (inbook.ones(1, 2) @ weight).grad_fn.next_functions[1][0]


@pytest.mark.parametrize("caches", [True, False])
def test_a_weight_is_cast_once_in_a_block(caches):
    weight = inbook.ones(2, 2, requires_grad=True)
    with inbook.autocast("cpu", cache_enabled=caches):
        first = cast_of(weight)
        assert (cast_of(weight) is first) is caches
    with inbook.autocast("cpu"):
        assert cast_of(weight) is not first


def stepped(weight):
    weight.grad = inbook.full((2, 2), -1.0)
    inbook.optim.SGD([weight], lr=1).step()


@pytest.mark.parametrize(
    "add_one",
    [
        stepped,
        lambda weight: weight.detach().add_(1),
        lambda weight: weight.data.add_(1),
        lambda weight: [row.add_(1) for row in weight.detach()],
        lambda weight: setattr(weight, "data", weight.data + 1),
        lambda weight: weight.detach().numpy().__iadd__(1),
        inbook.compile(lambda weight: weight.data.add_(1).sum()),
    ],
    ids=["step", "detach", "data", "view", "new data", "numpy", "compiled"],
)
def test_a_cast_is_never_stale(add_one):
    weight = inbook.zeros(2, 2, requires_grad=True)
    with inbook.autocast("cpu"):
        for step in range(12):
            assert (inbook.eye(2) @ weight).tolist() == [[step] * 2] * 2
            add_one(weight)


def test_a_cast_made_without_gradients_is_not_used_for_training():
    layer, x = nn.Linear(2, 1), inbook.ones(2)
    with inbook.autocast("cpu"):
        with inbook.no_grad():
            layer(x)
        layer(x).backward()
    assert (layer.weight.grad.tolist(), layer.weight.grad.dtype) == ([[1, 1]], inbook.float32)


def test_backward_casts_nothing():
    x = inbook.full((2, 2), 1 / 3, requires_grad=True)
    loss = (x @ x).sum()
    (wanted,) = inbook.autograd.grad(loss, x, retain_graph=True)
    with inbook.autocast("cpu"):
        loss.backward()
        assert inbook.is_autocast_enabled("cpu")
    assert x.grad.equal(wanted)


def test_a_checkpoint_recomputes_under_its_first_autocast():
    model, x = nn.Sequential(nn.Linear(3, 3), nn.Tanh(), nn.Linear(3, 3)), inbook.randn(4, 3)
    with inbook.autocast("cpu", inbook.float16):
        losses = [model(x).sum(), checkpoint(model, x, use_reentrant=False).sum()]
    plain, again = (inbook.autograd.grad(loss, list(model.parameters())) for loss in losses)
    assert all(map(inbook.equal, plain, again))


@as_in_pytorch
def test_a_function_follows_autocast_or_casts_its_inputs(T):
    seen = []
    for cast_inputs in (None, T.float32):

        class Product(T.autograd.Function):
            @staticmethod
            @T.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
            def forward(ctx, a, others):
                seen.append((settings(T), str(a.dtype), [str(each.dtype) for each in others]))
                return a @ others[0].to(a.dtype)

            @staticmethod
            @T.amp.custom_bwd(device_type="cpu")
            def backward(ctx, gradient):
                seen.append(settings(T))
                return gradient, None

        for enabled in (True, False):
            x = T.ones(2, 2, dtype=T.bfloat16, requires_grad=True)
            with T.autocast("cpu", T.float16, enabled):
                result = Product.apply(x, [T.ones(2, 2).half(), T.ones(1).double(), T.ones(1).long()])
            result.sum().backward()
            seen.extend((result, x.grad))
    return seen


def test_custom_bwd_asks_for_custom_fwd():
    class Half(inbook.autograd.Function):
        forward = staticmethod(lambda ctx, x: x / 2)
        backward = staticmethod(amp.custom_bwd(lambda ctx, gradient: gradient / 2, device_type="cpu"))

    with pytest.raises(AttributeError, match="needs custom_fwd"):
        Half.apply(inbook.ones((), requires_grad=True)).backward()
