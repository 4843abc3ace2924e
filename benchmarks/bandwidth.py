"""How near the GPU's memory-bound kernels come to the bandwidth of a plain copy, in inbook and in PyTorch.

    python benchmarks/bandwidth.py [rows]

Bytes are the fewest that the op must read and write. The copy is PyTorch's, in the same run.
"""

import importlib
import statistics
import sys

COLUMNS = 1024

# Each has how many arrays of the whole size it must move.
JOBS = {
    "copy": (2, "out.copy_(x)"),
    "add": (3, "x + y"),
    "add a row": (2, "x + row"),
    "relu": (2, "x.relu()"),
    "gelu": (2, "F.gelu(x)"),
    "cast to bfloat16": (1.5, "x.bfloat16()"),
    "transpose": (2, "x.T.contiguous()"),
    "sum": (1, "x.sum()"),
    "sum of rows": (1, "x.sum(1)"),
    "sum of columns": (1, "x.sum(0)"),
    "softmax": (2, "x.softmax(1)"),
    "cross-entropy": (1, "F.cross_entropy(x, classes)"),
    "layer norm": (2, "F.layer_norm(x, row.shape, row, row)"),
    "batch norm": (3, "F.batch_norm(x, None, None, row, row, training=True)"),
    "max pool": (1.25, "F.max_pool2d(images, 2)"),
    "embedding": (2, "F.embedding(order, x)"),
    "dropout": (2, "F.dropout(x)"),
    "Adam": (7, "optimizer.step()"),
}


def operands(T, rows):
    x, y, out = (T.randn(rows, COLUMNS, device="cuda") for _ in range(3))
    weight = T.nn.Parameter(x.clone())
    weight.grad = y
    return {
        "F": T.nn.functional,
        "x": x,
        "y": y,
        "out": out,
        "row": x[0].clone(),
        "classes": T.randint(COLUMNS, (rows,), device="cuda"),
        "order": T.randperm(rows, device="cuda"),
        "images": x.view(-1, 4, 4, 64).permute(0, 3, 1, 2),
        "optimizer": T.optim.Adam([weight], fused=True),
    }


def seconds(T, expression, names, repeats=10):
    code, times = compile(expression, "job", "eval"), []
    for _ in range(6):
        start, end = (T.cuda.Event(enable_timing=True) for _ in range(2))
        start.record()
        for _ in range(repeats):
            eval(code, names)
        end.record()
        T.cuda.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / repeats)
    return statistics.median(times[1:])


def main(rows=65536):
    rates = {}
    for library in ("inbook", "torch"):
        T = importlib.import_module(library)
        names = operands(T, rows)
        for job, (arrays, expression) in JOBS.items():
            rates[library, job] = arrays * 4 * rows * COLUMNS / seconds(T, expression, names)
    copy = rates["torch", "copy"]
    print(f"{T.cuda.get_device_name()} copies at {copy / 1e9:,.0f} GB/s")
    print(f"{'':18}{'inbook':>8}{'PyTorch':>9}")
    for job in JOBS:
        print(f"{job:18}{rates['inbook', job] / copy:8.0%}{rates['torch', job] / copy:9.0%}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
