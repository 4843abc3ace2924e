"""How much longer a run of about three seconds takes under `inbook.watch`, as a script shows it.

    python benchmarks/watching.py [workload ...]

Each run is a process of its own, timed from before `watch` is imported to after its findings are printed.
Watched and unwatched runs take turns, and the figure is the median of the pairs' ratios.
"""

import contextlib
import statistics
import subprocess
import sys
import time

from workloads import WORKLOADS

import inbook

SECONDS, PAIRS = 3, 15


def seconds_of(name, steps, is_watched):
    inbook.manual_seed(0)
    model, x, y, loss_of, optimiser = WORKLOADS[name](inbook)

    def train(count):
        for _ in range(count):
            optimiser.zero_grad()
            loss = loss_of(model(x), y)
            loss.backward()
            optimiser.step()
            loss.item()

    train(3)
    start = time.perf_counter()
    with inbook.watch(model) if is_watched else contextlib.nullcontext():
        train(steps)
    return time.perf_counter() - start


def apart(name, steps, is_watched):
    job = [sys.executable, __file__, "--job", name, str(steps), str(int(is_watched))]
    return float(subprocess.run(job, capture_output=True, check=True).stdout)


def main():
    if sys.argv[1:2] == ["--job"]:
        print(seconds_of(sys.argv[2], int(sys.argv[3]), int(sys.argv[4])))
        return
    for name in sys.argv[1:] or ["mlp", "cnn", "gpt"]:
        steps = round(100 * SECONDS / apart(name, 100, False))
        ratios = [apart(name, steps, True) / apart(name, steps, False) for _ in range(PAIRS)]
        low, middle, high = (100 * (each - 1) for each in statistics.quantiles(ratios))
        print(f"{name}, {steps:,} steps: {middle:+.1f}% (quartiles {low:+.1f}% and {high:+.1f}%)", flush=True)


if __name__ == "__main__":
    main()
