"""Calls every public function and method with unsuitable arguments; a script, so that a crash shows."""

import contextlib
import faulthandler
import random
import sys
import warnings

import numpy as np

import inbook

CHANGES_THE_PROCESS = ("set_", "seed", "manual_seed", "show_graph")
DUNDERS = ["__getitem__", "__setitem__", "__iadd__", "__pow__", "__matmul__", "__mod__", "__floordiv__"]
VALUES = [0, 1, -1, 2, 3, -7, 2**50, 2**63 - 1, -(2**63), 10**30, 0.5, float("nan"), float("inf"), True, None]
VALUES += [
    "a",
    ...,
    slice(1, None),
    (),
    (2, 3),
    (-1, 0),
    (0, 2**61),
    [1] * 65,
    [[0]],
    inbook.int8,
    inbook.half,
]
TENSORS = [
    lambda: inbook.ones(2, 3),
    lambda: inbook.ones(3, 2, requires_grad=True).T * 1,
    lambda: inbook.ones(1, requires_grad=True).expand(3, 3),
    lambda: inbook.ones(3, 0),
    lambda: inbook.ones([1] * 64),
    lambda: inbook.tensor(2.0).half(),
    lambda: inbook.tensor(0),
    lambda: inbook.tensor([[0, 1, -1], [2**40, 0, -(2**63)]]),
    lambda: inbook.tensor([0, 1]),
    lambda: inbook.tensor([True, False, True]),
    lambda: inbook.from_numpy(np.broadcast_to(np.float32(1), (2, 3))),
    lambda: inbook.nn.functional.conv2d(inbook.ones(1, 1, 2, 3), inbook.ones(2, 1, 1, 1, requires_grad=True)),
]


def main(rounds):
    choose = random.Random(0)
    names = [(inbook, name) for name in inbook.__all__ if not name.startswith(CHANGES_THE_PROCESS)]
    names += [(inbook.Tensor, name) for name in dir(inbook.Tensor) if name[0] != "_" or name in DUNDERS]
    for owner, name in names:
        function = getattr(owner, name)
        function = function.fset if isinstance(function, property) else function
        for _ in range(rounds if callable(function) else 0):
            arguments = [choose.choice(TENSORS)()] if owner is inbook.Tensor or choose.random() < 0.7 else []
            for _ in range(choose.choice([0, 1, 1, 1, 2, 2, 3])):
                arguments.append(choose.choice(TENSORS)() if choose.random() < 0.4 else choose.choice(VALUES))
            print(name, [getattr(each, "shape", each) for each in arguments], flush=True)
            with contextlib.suppress(Exception):
                result = function(*arguments)
                for tensor in (result, *arguments):
                    if inbook.is_tensor(tensor) and tensor.requires_grad and tensor.numel() < 1000:
                        tensor.sum().backward()
    print("survived")


if __name__ == "__main__":
    faulthandler.enable()
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]))
