"""Where a training step's time goes: python benchmarks/by_op.py resnet width=24 batch=50 --compiled"""

import argparse
import math
import time

from workloads import WORKLOADS

import inbook

WARM_UP = 4  # steps; a compiled one replays from its third


def make_step(name, sizes):
    inbook.manual_seed(0)
    model, x, y, loss_of, optimiser = WORKLOADS[name](inbook, **sizes)

    def step():
        optimiser.zero_grad()
        loss = loss_of(model(x), y)
        loss.backward()
        optimiser.step()
        return loss

    return step


def size(text):
    key, _, value = text.partition("=")
    return key, int(value)


def print_per_step(profile, by, steps, most):
    table = profile.table(by)
    naming = list(table)[: list(table).index("phase")]
    rows = [dict(zip(table, values, strict=True)) for values in zip(*table.values(), strict=True)]
    print(f"{'ms/step':>9} {'share':>6} {'calls':>6} {'GFLOP/s':>8} {'GB/s':>6}  {'phase':9}{by}")
    for row in rows[:most]:
        rates = row["gflops_per_second"], row["gigabytes_per_second"]
        flops, moved = ("" if math.isnan(rate) else f"{rate:.1f}" for rate in rates)
        figures = f"{1e3 * row['seconds'] / steps:9.3f} {row['share']:6.1%} {row['calls'] / steps:6g}"
        print(f"{figures} {flops:>8} {moved:>6}  {row['phase']:9}{'  '.join(row[key] for key in naming)}")
    print(f"{1e3 * profile.seconds / steps:9.3f} in all, over {steps:,} steps", end="; ")
    print(f"peak {profile.peak_bytes / 1e6:.1f} MB")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("sizes", nargs="*", type=size, metavar="name=size")
    parser.add_argument("--compiled", action="store_true", help="profile the replays of inbook.compile(step)")
    parser.add_argument("--by", choices=("op", "shape", "layer", "line"), default="shape")
    parser.add_argument("--rows", type=int, default=24)
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--save", metavar="PATH", help="a .json Chrome trace, or an .html, .png or .svg view")
    options = parser.parse_intermixed_args()

    step = make_step(options.workload, dict(options.sizes))
    step = inbook.compile(step, disable=not options.compiled)
    for _ in range(WARM_UP):
        step()
    steps, end = 0, time.perf_counter() + options.seconds
    with inbook.profile() as profile:
        while not steps or time.perf_counter() < end:
            step()
            steps += 1
    print_per_step(profile, options.by, steps, options.rows)
    if options.save:
        profile.save(options.save)


if __name__ == "__main__":
    main()
