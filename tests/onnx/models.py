"""Small ONNX models for the tests, and onnxruntime as their oracle."""

import io

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

import inbook


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape, np.float32)


def parsed(graph, opset=20, **initializers):
    """A model from the text form of its graph."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}, "own": 1]>\n{graph}')
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in initializers.items())
    return model


def of_nodes(nodes, inputs, outputs, opset=20, initializers=None):
    ports = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    stored = [numpy_helper.from_array(x, name) for name, x in (initializers or {}).items()]
    graph = helper.make_graph(
        nodes, "test", ports, list(map(helper.make_empty_tensor_value_info, outputs)), stored
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def runtime(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    names = [each.name for each in session.get_inputs()]
    return session.run(None, dict(zip(names, map(array, inputs), strict=True)))


def array(value):
    return value.detach().numpy() if isinstance(value, inbook.Tensor) else value


def exported(model, args, **settings):
    file = io.BytesIO()
    inbook.onnx.export(model, args, file, **settings)
    return onnx.load_from_string(file.getvalue())


def assert_close(got, wanted, tolerance=1e-5):
    """Relative to each element, plus as much again of the largest."""
    got, wanted = (list(each) if isinstance(each, tuple | list) else [each] for each in (got, wanted))
    for ours, theirs in zip(map(array, got), map(array, wanted), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if theirs.dtype.kind == "f":
            largest = np.abs(theirs[np.isfinite(theirs)]).max(initial=1)
            np.testing.assert_allclose(ours, theirs, tolerance, tolerance * largest)
        else:
            np.testing.assert_array_equal(ours, theirs)
