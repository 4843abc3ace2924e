"""Programs in mixed precision, for either framework and either device."""

import math

from benchmarks.workloads import WORKLOADS

OPTIMISERS = {
    "SGD": lambda T, weights: T.optim.SGD(weights, 0.1, momentum=0.9, weight_decay=0.1),
    "damped SGD": lambda T, weights: T.optim.SGD(weights, 0.1, momentum=0.9, dampening=0.5),
    "AdamW": lambda T, weights: T.optim.AdamW(weights, 0.1),
    "RMSprop": lambda T, weights: T.optim.RMSprop(weights),
    "Adagrad": lambda T, weights: T.optim.Adagrad(weights, lr_decay=0.1),
    "Adadelta": lambda T, weights: T.optim.Adadelta(weights),
    "NAdam": lambda T, weights: T.optim.NAdam(weights),
}
# Of each step's loss. Overflows come first, alone and in a row, between runs long enough for growth.
FACTORS = [math.inf, math.inf, 1, 2, 1, math.nan, 1, 3e38, -math.inf, *[1, 2] * 7, math.inf, 1]


def scaled_steps(T, optimiser, device="cpu", prepare=lambda step: step):
    """Yields the weights and the scaler's state after each step."""
    weights = [T.full(shape, 0.5, device=device, requires_grad=True) for shape in [(3,), (2, 2)]]
    optimizer = OPTIMISERS[optimiser](T, weights)
    scaler = T.amp.GradScaler(device, 100.0, growth_factor=1.7, backoff_factor=0.3, growth_interval=3)

    @prepare
    def step(factor):
        optimizer.zero_grad()
        scaler.scale(weights[0].square().sum() + weights[1][0, 1] * factor).backward()
        scaler.unscale_(optimizer)
        T.nn.utils.clip_grad_norm_(weights, 2.0)
        scaler.step(optimizer)
        scaler.update()

    for factor in FACTORS:
        step(T.tensor(float(factor), device=device))
        yield [each.detach().cpu().clone() for each in weights], scaler.state_dict()


SMALL = {
    "tiny": {"width": 8, "batch": 8},
    "mlp": {"width": 8, "batch": 8},
    "cnn": {"width": 1, "batch": 2},
    "resnet": {"width": 2, "batch": 2},
    "gpt": {"width": 8, "batch": 2, "length": 4},
    "lstm": {"width": 8, "batch": 2, "length": 4},
}


def training(T, name, dtype, device="cpu", steps=2, prepare=lambda step: step):
    """The losses of a small form of a workload."""
    T.manual_seed(0)
    model, x, y, loss_of, optimizer = WORKLOADS[name](T, **SMALL[name])
    model, x, y = model.to(device), x.to(device), y.to(device)
    scaler = T.amp.GradScaler(device, 256.0, enabled=dtype == "float16")

    @prepare
    def step(x, y):
        optimizer.zero_grad()
        with T.autocast(device, getattr(T, dtype)):
            output = model(x)
            loss = loss_of(output, y)
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        return loss.detach(), str(output.dtype)

    losses, dtypes = zip(*(step(x, y) for _ in range(steps)), strict=True)
    assert set(dtypes) == {f"torch.{dtype}"}
    return [loss.item() for loss in losses]


# For an `x` of shape (3, 2, 4).
LAYERS = [
    "nn.RNN(4, 3)(x)",
    "nn.GRU(4, 3, 2, bidirectional=True)(x)",
    "nn.LSTM(4, 3)(x)",
    "nn.LSTM(4, 3, proj_size=2)(x)",
    "nn.RNNCell(4, 3)(x[0])",
    "nn.GRUCell(4, 3)(x[0])",
    "nn.LSTMCell(4, 3)(x[0])",
    "nn.MultiheadAttention(4, 2)(x, x, x)",
    "nn.TransformerEncoderLayer(4, 2, 8, 0.0)(x)",
    "nn.Sequential(nn.Conv1d(2, 2, 1), nn.BatchNorm1d(2), nn.GroupNorm(1, 2), nn.LayerNorm(4))(x)",
]


def flattened(results):
    return (
        [each for part in results for each in flattened(part)]
        if isinstance(results, tuple | list)
        else [results]
    )


def dtypes_of(results):
    return [str(each.dtype) for each in flattened(results) if hasattr(each, "is_cuda")]
