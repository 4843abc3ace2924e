"""Times `import inbook` beside `import numpy`, each in fresh processes."""

import statistics
import subprocess
import sys


def seconds(module):
    program = f"import time; start = time.perf_counter(); import {module}; print(time.perf_counter() - start)"
    return float(subprocess.check_output([sys.executable, "-c", program]))


if __name__ == "__main__":
    rounds = [(seconds("inbook"), seconds("numpy")) for _ in range(21)]
    ours, numpy = map(statistics.median, zip(*rounds, strict=True))
    print(f"inbook {1e3 * ours:.0f} ms, numpy {1e3 * numpy:.0f} ms: {ours / numpy:.2f}×")
