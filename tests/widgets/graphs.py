"""Graphs written out by hand, so that a test can choose every name and every gradient."""

import math

from inbook.graph.statistics import Statistics
from inbook.graph.structure import Edge, Graph, Layer, Line, Value, Vertex


def figures(shape, size):
    """The statistics of a tensor whose elements all have one size."""
    count, size = math.prod(shape), size or 0.0
    return Statistics(count, math.isnan(size), 0, 0, size, size, size, 0, size, b"", b"", (size,) * count)


class Builder:
    def __init__(self):
        self.vertices = []

    def add(self, kind, label, inputs=(), shape=(), gradient=1.0, layer=None, outputs=1, dtype="float32"):
        layers = () if layer is None else (Layer("", "Net"), Layer(layer, "Block"))
        line = Line("Cell In[1], line 3", f"y = {label}(x)") if kind == "op" else None
        values = (Value(shape, dtype, grad=None if gradient is None else figures(shape, gradient)),) * outputs
        self.vertices.append(Vertex(kind, label, tuple(inputs), values, layers, line))
        return Edge(len(self.vertices) - 1, 0)

    def op(self, label, *inputs, **options):
        return self.add("op", label, inputs, **options)

    def parameter(self, label, shape=(), gradient=1.0, **options):
        return self.add("parameter", label, (), shape, gradient, **options)

    def data(self, label, shape=()):
        return self.add("data", label, (), shape, None)

    def constant(self, label):
        return self.add("constant", label, (), (), None)

    def graph(self, has_all_gradients=True):
        return Graph(self.vertices, [Edge(len(self.vertices) - 1, 0)], has_all_gradients)


def dense(layer="head", bias_gradient=0.25, has_all_gradients=True):
    b = Builder()
    x = b.data("x", (8, 4))
    weight = b.parameter(f"{layer}.weight", (3, 4), 0.031)
    bias = b.parameter(f"{layer}.bias", (3,), bias_gradient)
    y = b.op("linear", x, weight, bias, shape=(8, 3), gradient=0.02, layer=layer)
    b.op("sum", b.op("mul", y, b.constant("0.02"), shape=(8, 3)))
    return b.graph(has_all_gradients)


def chain(length):
    b = Builder()
    x = b.parameter("x")
    for _ in range(length):
        x = b.op("tanh", x)
    return b.graph()


def recurrent(steps):
    """Shared weights, a many-output op, and long edges into a many-input op."""
    b = Builder()
    weight = b.parameter("cell.weight", (5, 5))
    inputs = b.op("unbind", b.parameter("x", (steps, 5)), shape=(5,), outputs=steps)
    states = [b.data("h", (5,))]
    for step in range(steps):
        mixed = b.op("matmul", states[-1], weight, shape=(5,), layer="cell")
        states.append(b.op("add", mixed, Edge(inputs.vertex, step), shape=(5,), layer="cell"))
    b.op("sum", b.op("stack", *states[1:], shape=(steps, 5)))
    return b.graph()


def troubled():
    """Every kind of gradient that has no place on the scale."""
    b = Builder()
    x = b.parameter("x", gradient=float("nan"))
    root = b.op("sqrt", x, gradient=float("inf"))
    dead = b.op("relu", b.parameter("dead", gradient=0.0), gradient=0.5)
    b.op("add", b.op("sub", b.op("mul", root, x, gradient=1e-3), dead), b.data("target"))
    return b.graph()
