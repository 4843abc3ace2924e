"""A run's file: its record as plain values, in a checkpoint. Fields go by name, so more can be added."""

from __future__ import annotations

import json
import os
import zlib
from array import array
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from inbook.core.op import Kind
from inbook.diagnose.record import Curve, Finding, LayerFigures, Place, RankFigures, Record, Sample
from inbook.graph.statistics import Statistics
from inbook.graph.structure import Edge, Graph, Layer, Line, Value, Vertex
from inbook.serialization import load, save

FORMAT, VERSION = "inbook run", 1
MOST_INFLATED_BYTES = 1 << 29
T = TypeVar("T")

# What version 1 holds of each class, besides the fields that need converting.
_RECORD = ("title", "optimizers", "state", "steps", "planned_steps", "epoch", "seconds")
_FINDING = ("code", "message", "fix", "severity", "layer", "step", "node")
_SAMPLE = ("step", "curve", "loss")
_LAYER = ("name", "kind", "vertex", "gradient", "update_ratio", "nonlinearity", "dead", "saturated")
_VERTEX = ("kind", "label", "is_member", "cut", "multiply_adds")
_CURVES = ("losses", "metrics", "rates")


def _fields(thing: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(thing, name) for name in names}


def _picked(saved: dict[str, Any], names: tuple[str, ...]) -> dict[str, Any]:
    return {name: saved[name] for name in names}


def _plain(row: tuple[Any, ...] | None) -> tuple[Any, ...] | None:
    return row and tuple(row)


def _named(kind: Callable[..., T], row: tuple[Any, ...] | None) -> T | None:
    return None if row is None else kind(*row)


def _pack_vertex(vertex: Vertex) -> dict[str, Any]:
    (value,) = vertex.outputs
    return _fields(vertex, _VERTEX) | {
        "inputs": [edge.vertex for edge in vertex.inputs],
        "value": (value.shape, value.dtype, value.bytes, value.data, value.grad),
        "layers": vertex.layers,
        "lines": [line and line[:2] for line in (vertex.line, vertex.cut_line)],
        "family": vertex.family and vertex.family.name,
    }


def _figures(row: list[Any] | None) -> Statistics | None:
    if row is None:
        return None
    *numbers, by_value, by_size, listed = row
    return Statistics._make((*numbers, bytes.fromhex(by_value), bytes.fromhex(by_size), tuple(listed)))


def _unpack_vertex(saved: dict[str, Any]) -> Vertex:
    shape, dtype, size, data, grad = saved["value"]
    return Vertex(
        inputs=tuple(Edge(source, 0) for source in saved["inputs"]),
        outputs=(Value(tuple(shape), dtype, size, _figures(data), _figures(grad)),),
        layers=tuple(Layer(*layer) for layer in saved["layers"]),
        line=_named(Line, saved["lines"][0]),
        cut_line=_named(Line, saved["lines"][1]),
        family=saved["family"] and Kind[saved["family"]],
        **_picked(saved, _VERTEX),
    )


def _pack_sample(sample: Sample) -> bytes:
    """Deflated JSON, since graphs are many small values that repeat."""
    layers = [_fields(each, (*_LAYER, "place", "activation")) for each in sample.layers]
    plain = _fields(sample, (*_SAMPLE, "place")) | {"layers": layers, "graph": None}
    if graph := sample.graph:
        vertices = [*map(_pack_vertex, graph.vertices)]
        plain["graph"] = vertices, graph.results[0].vertex, graph.notes, list(graph.models.items())
    return zlib.compress(json.dumps(plain, default=bytes.hex).encode())


def _unpack_sample(packed: bytes) -> Sample:
    saved = json.loads(_inflated(packed))
    layers = [
        LayerFigures(
            place=_named(Place, each["place"]),
            activation=_figures(each["activation"]),
            **_picked(each, _LAYER),
        )
        for each in saved["layers"]
    ]
    graph = None
    if saved["graph"]:
        vertices, result, notes, models = saved["graph"]
        graph = Graph([*map(_unpack_vertex, vertices)], [Edge(result, 0)], True, notes, dict(models))
    return Sample(place=Place(*saved["place"]), layers=layers, graph=graph, **_picked(saved, _SAMPLE))


def _pack_curve(curve: Curve) -> dict[str, Any]:
    """Deflated, for its checksum."""
    points = np.array([curve.steps, curve.values], "<f8").tobytes()
    return {"points": zlib.compress(points), "stride": curve.stride, "place": _plain(curve.place)}


def _inflated(packed: bytes) -> bytes:
    inflater = zlib.decompressobj()
    whole = inflater.decompress(packed, MOST_INFLATED_BYTES)
    if not inflater.eof:
        raise ValueError("a part is cut short, or too large")
    return whole


def _unpack_curve(saved: dict[str, Any]) -> Curve:
    steps, values = np.frombuffer(_inflated(saved["points"]), "<f8").reshape(2, -1)
    curve = Curve(_named(Place, saved["place"]))
    curve.steps, curve.values, curve.stride = (
        array("q", steps.astype(int)),
        array("d", values),
        saved["stride"],
    )
    return curve


def save_record(record: Record, path: str | os.PathLike[str]) -> None:
    # Lists of pairs, since a metric's name is any text, and bytes are filed under their keys.
    curves = {
        kind: [(name, _pack_curve(each)) for name, each in getattr(record, kind).items()] for kind in _CURVES
    }
    findings = [_fields(each, _FINDING) | {"place": _plain(each.place)} for each in record.findings]
    parts = {"findings": findings, "samples": [*map(_pack_sample, record.samples)]}
    parts["ranks"] = [*map(tuple, record.ranks)]
    save({"format": FORMAT, "version": VERSION} | _fields(record, _RECORD) | curves | parts, path)


def load_record(path: str | os.PathLike[str]) -> Record:
    saved = load(path)
    if not (isinstance(saved, dict) and isinstance(saved.get("format"), str) and saved["format"] == FORMAT):
        raise ValueError(f"load_run: {os.fspath(path)} is a checkpoint, and not a run; open it with load()")
    if saved.get("version") != VERSION:
        raise ValueError(
            f"load_run: this run has format version {saved.get('version')}, from a later inbook; upgrade it"
        )
    try:
        curves: dict[str, Any] = {
            kind: {name: _unpack_curve(each) for name, each in saved[kind]} for kind in _CURVES
        }
        return Record(
            findings=[
                Finding(place=_named(Place, each["place"]), **_picked(each, _FINDING))
                for each in saved["findings"]
            ],
            samples=[*map(_unpack_sample, saved["samples"])],
            ranks=[RankFigures(*each) for each in saved.get("ranks", ())],
            **curves,
            **_picked(saved, _RECORD),
        )
    except (KeyError, TypeError, ValueError, AttributeError, zlib.error) as error:
        raise ValueError(f"load_run: {os.fspath(path)} is damaged: {error!r}") from None
