"""Tests never download, so a notebook runs only where it will find local copies of its data and weights."""

import os
from pathlib import Path

import pytest
from huggingface_hub import try_to_load_from_cache

WITH_FASHION_MNIST = {"fashion_mnist", "fine_tuning"}
WEIGHTS = {
    "fine_tuning": ("timm/resnet18.a1_in1k", "model.safetensors"),
    "onnx": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "transformer": ("distilbert/distilgpt2", "model.safetensors"),
}

os.environ["HF_HUB_OFFLINE"] = "1"  # for the notebooks' kernels


def pytest_runtest_setup(item):
    name = item.path.stem
    has_data = os.environ.get("FASHION_MNIST") or Path("/usr/share/datasets/fashion-mnist").is_dir()
    if name in WITH_FASHION_MNIST and not has_data:
        pytest.skip("needs Fashion-MNIST: install dataset-fashion-mnist, or set FASHION_MNIST to its folder")
    if name in WEIGHTS and not isinstance(try_to_load_from_cache(*WEIGHTS[name]), str):
        pytest.skip(f"needs the weights of {WEIGHTS[name][0]}: see docs/models.md")
