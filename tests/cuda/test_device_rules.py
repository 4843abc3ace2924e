"""Where results go, and which tensors of the CPU's may meet the GPU's. The rules are PyTorch's."""

import re

import numpy as np
import pytest

import inbook
from inbook.nn import functional as F
from inbook.utils import data
from tests.core import calls
from tests.cuda.traffic import Traffic, assert_alike, compare_devices
from tests.ops.oracle import for_each


def gpu(*values):
    return inbook.tensor(values, device="cuda")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_methods_in_place_and_others_outside_the_table():
    def check(call):
        def program(device):
            with inbook.device(device):
                leaves, names = calls.operands(inbook)
            results = eval(call.replace("t.eye(3)", "t.eye(3, device=x.device)"), names)
            if tracked := [each for each in results if inbook.is_tensor(each) and each.requires_grad]:
                sum(each.square().sum() for each in tracked).backward()
            return results, [leaf.grad for leaf in leaves.values()]

        compare_devices(program)

    is_random = re.compile("uniform_|normal_|bernoulli|exponential_|random_|multinomial").search
    others = calls.OTHERS.splitlines()
    for_each([call for call in calls.CALLS if call not in others and not is_random(call)], check)


def test_new_tensors_follow_the_one_that_they_are_made_from():
    def made_from(x):
        sized = [x.new_empty(2), x.new_zeros(2), x.new_ones(2), x.new_full((2,), 3), x.new(2)]
        converted = [inbook.ones(1, device="cpu").type_as(x), x.type(inbook.int8), x.clone().resize_(9)]
        written = [inbook.ones(2, out=x.new_empty(0)), inbook.add(x, 1, out=x.new_empty(0))]
        return [*sized, *converted, *written, x.new_tensor([1]), x.new([1]), x * np.ones(2), inbook.Tensor(x)]

    assert all(each.is_cuda for each in made_from(gpu(1.0, 2.0)))
    assert gpu(1).new_zeros(2, device="cpu").is_cpu
    here = inbook.ones(2)
    with inbook.device("cuda"):
        assert all(each.is_cpu for each in made_from(here))
        made = inbook.as_tensor(np.ones(2)), inbook.tensor(here), inbook.Tensor(2), inbook.tril_indices(2, 2)
        assert all(each.is_cuda for each in made) and inbook.FloatTensor(2).is_cpu


def test_tensor_types():
    x, kind = inbook.ones(2), inbook.cuda.LongTensor
    for each in (x.type(kind), x.type("torch.cuda.LongTensor"), kind([1, 1]), kind(2).fill_(1)):
        assert (each.type(), each.tolist(), each.get_device()) == ("torch.cuda.LongTensor", [1, 1], 0)
        assert isinstance(each, kind) and not isinstance(each, inbook.LongTensor)
    assert x.cuda(0).type(inbook.FloatTensor).get_device() == -1
    try:
        inbook.set_default_tensor_type(inbook.cuda.DoubleTensor)
        assert inbook.ones(1).type() == "torch.cuda.DoubleTensor"
    finally:
        inbook.set_default_tensor_type(inbook.FloatTensor)
    assert inbook.ones(1).type() == "torch.FloatTensor"


def test_one_value_on_the_cpu_mixes_and_gets_its_gradient_there():
    x, scale = gpu(1.0, 2.0), inbook.tensor(3.0, requires_grad=True)
    with Traffic() as traffic:
        results = [scale * x, x.clone().fill_(scale), x.masked_fill(x > 1, scale), x.clamp(max=scale / 2)]
    assert [y.tolist() for y in results] == [[3, 6], [3, 3], [1, 3], [1, 1.5]] and not traffic.uploads
    sum(results).sum().backward()
    assert scale.grad.is_cpu and scale.grad.item() == 3 + 2 + 1 + 0.5


@pytest.mark.parametrize(
    "key",
    [
        [2, 0],
        np.array([True, False, True]),
        inbook.tensor([1, 1]),
        inbook.eye(3, dtype=inbook.bool),
        (slice(None), inbook.tensor([0, 2])),
        (inbook.tensor(1), [0]),
    ],
    ids=["list", "array", "tensor", "mask", "columns", "one row"],
)
def test_the_cpus_indices_read_and_write_the_gpus_tensors(key):
    def program(device):
        x = inbook.arange(9.0, device=device).view(3, 3).requires_grad_()
        value, written = inbook.tensor([5.0], requires_grad=True), [x.clone() for _ in range(3)]
        with Traffic() as traffic:
            read, written[0][key], written[1][key], written[2][key] = x[key], 7, value, [4.0]
        assert not traffic.waits
        (read.sum() + sum(written).sum()).backward()
        return read, written, x.grad, value.grad.tolist()

    compare_devices(program)


def test_filling_by_the_gpus_mask_takes_no_wait():
    x = inbook.ones(2, 2, device="cuda")
    rows, elements = gpu(False, True), gpu([True, False], [False, False])
    with Traffic() as traffic:
        x[rows], x[elements] = 0, 5
    assert x.tolist() == [[5, 1], [0, 0]] and not traffic.waits


def test_assignment_crosses_to_the_cpu():
    x = inbook.zeros(4)
    x[:2], x[[3]] = gpu(1, 2), gpu(3.0)
    assert x.tolist() == [1, 2, 0, 3]


@pytest.mark.parametrize(
    "call",
    [
        lambda here, there: inbook.cat([there, here]),
        lambda here, there: here[there.long()],
        lambda here, there: there.gather(0, here.long()),
        lambda here, there: there.masked_fill(here.bool(), 0),
        lambda here, there: here.sum().add_(there.sum()),
        lambda here, there: F.cross_entropy(there.diag(), here.long()),
        lambda here, there: F.nll_loss(there.diag(), here.long()),
        lambda here, there: inbook.linalg.solve(there.diag(), here),
        lambda here, there: inbook.add(here, 1, out=there),
        lambda here, there: setattr(there, "grad", here),
        lambda here, there: here.cuda("cpu"),
    ],
)
def test_other_mixtures_are_refused(call):
    with pytest.raises(RuntimeError, match=r"cuda:0|on the GPU"):
        call(inbook.ones(2), gpu(1.0, 1.0))


def test_a_gradient_stays_with_its_tensor():
    x = inbook.ones(2, requires_grad=True)
    loss = (x * 2).sum()
    x.data = x.data.cuda()
    loss.backward()
    assert x.grad.is_cuda and x.grad.tolist() == [2, 2]
    x.register_hook(inbook.Tensor.cpu)
    with pytest.raises(RuntimeError, match="a hook moved a gradient off cuda:0"):
        x.sum().backward()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        (lambda x: F.binary_cross_entropy(x, x.abs()), RuntimeError, "input should be between 0 and 1"),
        (lambda x: F.gaussian_nll_loss(x, x, x), ValueError, "var has negative entries"),
        (lambda x: F.one_hot(x.long(), 2), RuntimeError, "classes must be from 0 to 1"),
        (lambda x: x.multinomial(1), RuntimeError, "an element < 0"),
        (lambda x: F.embedding_bag(x.abs().long(), x.diag(), x.long() + 1), RuntimeError, "rise from 0"),
        (lambda x: inbook.distributions.Normal(x, x), ValueError, "scale must be greater than 0"),
    ],
)
def test_a_check_of_values_is_raised_at_the_next_wait(call, kind, words):
    x = gpu(1.0, -1.0)
    call(x)
    with pytest.raises(kind, match=rf"(?s){words}.*test_device_rules\.py"):
        x.tolist()


def test_a_compiled_step_repeats_a_check_of_values():
    step, good = inbook.compile(lambda x: F.binary_cross_entropy(x, x * 0)), gpu(0.5, 0.25)
    losses = [step(good).item() for _ in range(4)]
    assert step.replays and losses == pytest.approx([losses[0]] * 4)
    with pytest.raises(RuntimeError, match="input should be between 0 and 1"):
        step(good * 4).item()


def test_loaders_work_on_the_cpu_whatever_the_default_device():
    pairs = [(np.full(2, place), place) for place in range(6)]

    def batches():
        inbook.manual_seed(0)
        orders = [
            {"shuffle": True},
            {"sampler": data.RandomSampler(pairs, replacement=True)},
            {"sampler": data.SubsetRandomSampler([1, 3, 4])},
            {"sampler": data.WeightedRandomSampler([1, 2, 3], 4)},
        ]
        parts = [part for order in orders for batch in data.DataLoader(pairs, 2, **order) for part in batch]
        return [(part.is_cpu, part.tolist()) for part in parts], data.random_split(pairs, [2, 4])[0].indices

    with inbook.device("cuda"):
        found = batches()
    assert found == batches()


@pytest.mark.filterwarnings("ignore:.*use of fork:DeprecationWarning")
@pytest.mark.parametrize("collate", [data.default_collate, list], ids=["allocating", "reading"])
def test_a_loaders_worker_is_refused_the_gpu(collate):
    rows = gpu(1, 2)
    with pytest.raises(RuntimeError, match=r"forked process.*num_workers=0"):
        list(data.DataLoader(data.TensorDataset(rows), 2, num_workers=1, collate_fn=collate))
    assert rows.tolist() == [1, 2]


def test_a_loader_batches_the_gpus_tensors_there():
    rows = inbook.arange(5)
    assert_alike(*(list(data.DataLoader(data.TensorDataset(x), 2)) for x in (rows.cuda(), rows)))


def test_checkpointing_draws_the_same_masks_again():
    x = inbook.ones(40, device="cuda", requires_grad=True)
    y = inbook.utils.checkpoint.checkpoint(lambda x: F.dropout(x).square(), x)
    y.sum().backward()
    assert 0 < y.count_nonzero() < 40 and x.grad.equal(2 * y)


def test_gradcheck_and_assert_close():
    x = gpu(0.5, 2.0).double().requires_grad_()
    assert inbook.autograd.gradcheck(lambda x: x.as_strided((2, 2), (0, 1)).sin(), x)
    inbook.testing.assert_close(x, x.cpu(), check_device=False)
    with pytest.raises(AssertionError, match="'device' do not match"):
        inbook.testing.assert_close(x, x.cpu())
    with pytest.raises(AssertionError, match="Mismatched elements: 2 / 2"):
        inbook.testing.assert_close(x, x + 1)


def test_a_compiled_step_rounds_a_changing_number_to_half_precision():
    count, x = inbook.compile(lambda x, bound: (x > bound).sum()), gpu(1, 2, 3, 4).bfloat16()
    # 2.999 is 3 in bfloat16.
    assert [count(x, bound).item() for bound in (0.5, 0.5, 1.5, 2.5, 2.999, 0.25)] == [4, 4, 3, 2, 1, 4]
    assert count.replays
