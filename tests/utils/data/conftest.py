import pytest
import torch

import inbook


def describe(value):
    """A batch as plain Python, with every container's type and every tensor's dtype and layout."""
    if isinstance(value, inbook.Tensor | torch.Tensor):
        return str(value.dtype), tuple(value.shape), value.is_contiguous(), value.tolist()
    if isinstance(value, dict):
        return type(value), {key: describe(field) for key, field in value.items()}
    if isinstance(value, list | tuple):
        return type(value), [describe(field) for field in value]
    return value


@pytest.fixture
def same_as_pytorch():
    """Runs `program(library, library.utils.data)` on both, and compares results and later random numbers."""

    def check(program):
        results = []
        for library in (inbook, torch):
            library.manual_seed(7)
            results.append(describe([program(library, library.utils.data), library.randperm(20)]))
        assert results[0] == results[1]

    return check
