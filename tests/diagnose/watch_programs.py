"""Runs tests/programs/ under `watch`, in a process where torch means inbook, and prints the findings."""

import json
import runpy
import sys
import warnings
from pathlib import Path

import inbook

FOLDER = Path(__file__).parents[1] / "programs"

if __name__ == "__main__":
    inbook.alias_torch()
    sys.path.insert(0, str(FOLDER))
    warnings.filterwarnings("error", "watch ")
    results = {}
    for path in sorted(FOLDER.glob("*.py")):
        # They make their own models, which watch() meets as they are called.
        with inbook.watch(inbook.zeros(1), display=False) as run:
            runpy.run_path(str(path), run_name="__main__")
        results[path.stem] = run.steps, list(map(str, run.findings))
    print(json.dumps(results))
