"""Tests never download, so the Fashion-MNIST notebook runs only where it will find a local copy."""

import os
from pathlib import Path

import pytest


def pytest_runtest_setup(item):
    if item.path.name != "fashion_mnist.ipynb":
        return
    if not os.environ.get("FASHION_MNIST") and not Path("/usr/share/datasets/fashion-mnist").is_dir():
        pytest.skip("needs Fashion-MNIST: install dataset-fashion-mnist, or set FASHION_MNIST to its folder")
