import contextlib

import numpy as np
import pytest

import inbook
from inbook import nn
from inbook.distributed.packing import flat, in_groups, spread

either_way = pytest.mark.parametrize(
    "context", [contextlib.nullcontext, inbook.profile], ids=["arrays", "ops"]
)


@either_way
def test_any_layout_is_packed_in_the_order_that_it_reports(context):
    inbook.manual_seed(0)
    hidden = nn.Conv2d(3, 4, 1)(inbook.randn(2, 3, 2, 2)).detach()
    tensors = [inbook.randn(3, 4).T, inbook.randn(()), inbook.randn(0, 2), inbook.randn(9)[::2], hidden]
    with context():
        values = flat(tensors)
        spread(values * 2, tensors)
    assert (values * 2).tolist() == [x for each in tensors for x in each.flatten().tolist()]


@either_way
def test_spreading_is_seen_by_a_compiled_model_but_not_by_a_pending_backward(context):
    inbook.manual_seed(0)
    model, x = nn.Sequential(nn.Conv2d(1, 2, 1), nn.BatchNorm2d(2)).eval(), inbook.randn(2, 1, 3, 3)
    compiled, pending = inbook.no_grad()(inbook.compile(model)), model(x).sum()
    before = [compiled(x) for _ in range(4)][-1]
    with context():
        for group in in_groups([*model.parameters(), *model.buffers()]):
            spread(flat(group) + 1, group)
    pending.backward()
    inbook.testing.assert_close(compiled(x), model(x))
    assert not inbook.allclose(before, model(x))


def test_read_only_memory_and_a_wrong_length_are_refused():
    with pytest.raises(RuntimeError, match="read-only"):
        spread(inbook.ones(2), [inbook.from_numpy(np.frombuffer(bytes(8), np.float32))])
    with pytest.raises(RuntimeError, match="split"):
        spread(inbook.ones(2), [inbook.ones(3)])
