"""Runs the corpus under `watch`. For its scores over several seeds: python -m tests.diagnose.scoring

A program is a function of `watch` that returns its run. A faulty one's docstring starts with the code,
and its lines that a teacher would accept as the wrong one are marked `# guilty`.
"""

import ast
import functools
import importlib
import inspect
import random
import warnings
from pathlib import Path

import numpy as np

import inbook

SEEDS = range(5)
quiet_watch = functools.partial(inbook.watch, display=False)


def programs(kind):
    """{name: function} of the "faulty" or the "healthy" programs."""
    found = {}
    for path in sorted((Path(__file__).parent / "corpus").glob(f"*/{kind}_*.py")):
        module = importlib.import_module(f"tests.diagnose.corpus.{path.parent.name}.{path.stem}")
        for name, value in vars(module).items():
            if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0].islower():
                found[f"{path.parent.name}.{name}"] = value
    return found


def fault_of(program):
    return program.__doc__.partition(":")[0]


def guilty_lines(program):
    lines, start = inspect.getsourcelines(program)
    marked = {start + index for index, line in enumerate(lines) if "# guilty" in line}
    simple = (
        x for x in ast.walk(ast.parse("".join(lines))) if isinstance(x, ast.stmt) and not hasattr(x, "body")
    )
    spans = (set(range(start + each.lineno - 1, start + each.end_lineno)) for each in simple)
    return marked.union(*(span for span in spans if span & marked))


def run(program, seed, watch=quiet_watch):
    inbook.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # such as mse_loss's own, of a broadcast
        warnings.filterwarnings("error", "watch could not")
        return program(watch)


def main():
    named = exact = faulty = accused = healthy = 0
    for name, program in programs("faulty").items():
        for seed in SEEDS:
            first = next(iter(run(program, seed).findings), None)
            is_named = first is not None and first.code == fault_of(program)
            is_exact = is_named and first.severity == "warning" and first.lineno in guilty_lines(program)
            named, exact, faulty = named + is_named, exact + is_exact, faulty + 1
            if not is_exact:
                print(name, seed, first and (first.severity, first.code, first.lineno))
    for name, program in programs("healthy").items():
        for seed in SEEDS:
            codes = [each.code for each in run(program, seed).findings if each.severity == "warning"]
            accused, healthy = accused + bool(codes), healthy + 1
            if codes:
                print(name, seed, codes)
    print(
        f"The first finding is the fault in {named} of {faulty} runs; a warning at a guilty line in {exact}."
    )
    print(f"{accused} of {healthy} healthy runs get a warning.")


if __name__ == "__main__":
    main()
