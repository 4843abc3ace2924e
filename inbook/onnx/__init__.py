"""ONNX models: load one as a module, or export a module as one. It needs the `onnx` extra."""

import importlib.util

from inbook.core.missing import refusing_others

if importlib.util.find_spec("onnx") is None:
    raise ModuleNotFoundError("inbook.onnx needs the onnx package: pip install onnx", name="onnx")

from inbook.onnx import backend
from inbook.onnx.exporting.export import TrainingMode, export
from inbook.onnx.exporting.recording import is_in_onnx_export
from inbook.onnx.loading import load
from inbook.onnx.model import Model

__all__ = ["Model", "TrainingMode", "backend", "export", "is_in_onnx_export", "load"]
__getattr__ = refusing_others(__name__, __all__)
