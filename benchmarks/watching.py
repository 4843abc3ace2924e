"""How much longer a run of three seconds takes under `inbook.watch`, as a script shows it.

    python benchmarks/watching.py [workload ...]

A shared machine's speed drifts by far more than the difference, so a watched model and an unwatched twin take
turns of a tenth of a second. The watched time includes importing `watch`, every sample, and printing the
findings. Each round is a new process, and the figure is the median of the rounds.
"""

import statistics
import subprocess
import sys
import time

from workloads import WORKLOADS

import inbook
from inbook.core.state import observed_by

SECONDS, TURN, ROUNDS = 3, 0.1, 9


def trainer(name):
    inbook.manual_seed(0)
    model, x, y, loss_of, optimiser = WORKLOADS[name](inbook)

    def train(steps):
        start = time.perf_counter()
        for _ in range(steps):
            optimiser.zero_grad()
            loss = loss_of(model(x), y)
            loss.backward()
            optimiser.step()
            loss.item()
        return time.perf_counter() - start

    train(3)
    return model, train


def overhead(name):
    (model, train), (_, train_twin) = trainer(name), trainer(name)
    steps = max(1, round(5 * TURN / train_twin(5)))
    unwatched, start = 0, time.perf_counter()
    with inbook.watch(model):
        while unwatched < SECONDS:
            train(steps)
            turn = time.perf_counter()
            with observed_by(None):
                train_twin(steps)
            unwatched += time.perf_counter() - turn
    return (time.perf_counter() - start - unwatched) / unwatched - 1


def main():
    if sys.argv[1:2] == ["--job"]:
        print(overhead(sys.argv[2]))
        return
    for name in sys.argv[1:] or ["mlp", "cnn", "gpt"]:
        job = [sys.executable, __file__, "--job", name]
        found = [float(subprocess.run(job, capture_output=True, check=True).stdout) for _ in range(ROUNDS)]
        print(f"{name}: {statistics.median(found):+.1%} ({min(found):+.1%} to {max(found):+.1%})", flush=True)


if __name__ == "__main__":
    main()
