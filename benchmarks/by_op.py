"""Where a training step's time goes, op by op: python benchmarks/by_op.py resnet width=24 batch=50

An op's time runs from the end of the op before it, so it includes the Python around its kernel.
"""

import collections
import statistics
import sys
import time

from race import make_step

from inbook.core.state import current


def main(name, *settings):
    step = make_step("inbook", name, {key: int(value) for key, value in (s.split("=") for s in settings)})
    events = []
    current.state.observer = lambda op, inputs, *_: events.append(
        (op.name, [getattr(x, "shape", None) for x in inputs[:2]], time.perf_counter())
    )
    times = collections.defaultdict(list)
    end = time.perf_counter() + 3
    while time.perf_counter() < end:
        events.clear()
        last, spent = time.perf_counter(), collections.Counter()
        step()
        for op, shapes, now in events:
            spent[op, " ".join(str(tuple(shape)) for shape in shapes if shape is not None)] += now - last
            last = now
        for key, seconds in spent.items():
            times[key].append(seconds)
    medians = {key: statistics.median(each) for key, each in times.items()}
    for (op, shapes), seconds in sorted(medians.items(), key=lambda item: -item[1])[:24]:
        print(f"{1e3 * seconds:9.3f} ms {seconds / sum(medians.values()):5.0%}  {op:24}{shapes}")
    print(f"{1e3 * sum(medians.values()):9.3f} ms in all")


if __name__ == "__main__":
    main(*sys.argv[1:])
