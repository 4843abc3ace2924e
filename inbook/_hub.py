"""Finds a published model's files, in a folder or on Hugging Face."""

import os
from pathlib import Path
from typing import TypeAlias

Source: TypeAlias = str | os.PathLike[str]


def model_file(source: Source, filename: str) -> Path:
    """A file of a model, given a folder or a name such as "timm/resnet18.a1_in1k"."""
    if isinstance(source, os.PathLike) or os.path.isdir(source) or source.startswith((".", "/", "~")):
        path = Path(source).expanduser() / filename
        if not path.is_file():
            raise FileNotFoundError(f"expected a model's folder with {filename} in it, got {source}")
        return path
    from huggingface_hub import hf_hub_download  # slow to import, and needed only here

    return Path(hf_hub_download(source, filename))
