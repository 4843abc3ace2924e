import math
import random
from collections import Counter
from itertools import combinations, pairwise

import pytest
from matplotlib.colors import to_rgb

from inbook.widgets.graph_scene import build_scene
from inbook.widgets.scene import text_width
from tests.widgets.graphs import Builder, chain, dense, recurrent, resnet, troubled


def tangle(seed):
    rng, b = random.Random(seed), Builder()
    loose, made = [], []
    for index in range(25):
        leaves = [
            b.parameter("w" * rng.randint(1, 40), (rng.randint(1, 999),)) for _ in range(rng.randint(1, 3))
        ]
        inputs = leaves + rng.choices(made, k=min(len(made), rng.randint(0, 2)))
        rng.shuffle(inputs)
        made.append(b.op("op", *inputs, shape=(7,) * rng.randint(0, 5), layer=f"layer.{index}"))
        loose = [edge for edge in loose if edge not in inputs] + made[-1:]
    b.op("stack", *loose)
    return b.graph()


GRAPHS = {
    "leaf": chain(0),
    "chain": chain(30),
    "dense": dense(),
    "troubled": troubled(),
    "resnet": resnet(3),
    "recurrent": recurrent(6),
    **{f"tangle{seed}": tangle(seed) for seed in range(4)},
}


@pytest.fixture(scope="module", params=GRAPHS)
def drawn(request):
    return GRAPHS[request.param], build_scene(GRAPHS[request.param])


def box_bounds(box):
    return box.x, box.y, box.x + box.width, box.y + box.height


def text_bounds(text):
    width = text_width(text.text, text.size, text.bold)
    left = text.x - width * {"start": 0, "middle": 0.5, "end": 1}[text.anchor]
    return left, text.y - text.size / 2, left + width, text.y + text.size / 2


def assert_apart_and_within(rectangles, width, height):
    for left, top, right, bottom in rectangles:
        assert 0 <= left <= right <= width and 0 <= top <= bottom <= height
    for a, b in combinations(rectangles, 2):
        assert a[2] <= b[0] or b[2] <= a[0] or a[3] <= b[1] or b[3] <= a[1]


def touches(box, point):
    left, top, right, bottom = box_bounds(box)
    return left - 0.01 <= point[0] <= right + 0.01 and top - 0.01 <= point[1] <= bottom + 0.01


def test_nothing_overlaps_or_spills(drawn):
    _, scene = drawn
    rectangles = [*map(box_bounds, scene.boxes), *map(text_bounds, scene.labels)]
    assert_apart_and_within(rectangles, scene.width, scene.height)
    for box in scene.boxes:
        assert_apart_and_within(list(map(text_bounds, box.texts)), box.width, box.height)


def test_every_edge_is_a_wire_between_its_two_boxes(drawn):
    graph, scene = drawn
    edges = [(edge.vertex, index) for index, vertex in enumerate(graph.vertices) for edge in vertex.inputs]
    assert Counter((wire.source, wire.target) for wire in scene.wires) == Counter(edges)
    for wire in scene.wires:
        assert len(wire.curve) % 3 == 1
        assert any(touches(box, wire.curve[0]) for box in scene.boxes if box.vertex == wire.source)
        assert any(touches(box, wire.arrow[0]) for box in scene.boxes if box.vertex == wire.target)


def test_inputs_arrive_clockwise_in_their_own_order(drawn):
    graph, scene = drawn
    for index, vertex in enumerate(graph.vertices):
        wires = sorted((wire for wire in scene.wires if wire.target == index), key=lambda wire: wire.arrow[0])
        assert [wire.source for wire in wires] == [edge.vertex for edge in vertex.inputs]


def test_nodes_carry_names_and_gradients_and_wires_carry_shapes():
    scene = build_scene(dense())
    texts = [[text.text for text in box.texts] for box in scene.boxes]
    assert texts[:4] == [["x"], ["linear", "head", "∇ 0.02"], ["weight", "∇ 0.031"], ["bias", "∇ 0.25"]]
    assert sorted(label.text for label in scene.labels) == ["3", "3×4", "8×3", "8×3", "8×4"]


def test_details_name_the_layer_and_the_line():
    assert dict(build_scene(dense()).boxes[1].details) == {
        "layer": "head (Block)",
        "inputs": "x (8×4)\nhead.weight (3×4)\nhead.bias (3)",
        "shape": "8×3",
        "dtype": "float32",
        "mean |gradient|": "0.02",
        "line 3": "y = linear(x)",
    }


def test_colour_darkens_with_the_logarithm_of_the_gradient():
    b = Builder()
    x = b.parameter("x", gradient=1e-8)
    for gradient in (1e-6, 1e-4, 1e-2, 1):
        x = b.op("tanh", x, gradient=gradient)
    scene = build_scene(b.graph())
    brightness = [sum(to_rgb(box.paint.fill)) for box in scene.boxes]
    assert all(later < earlier - 0.1 for earlier, later in pairwise(brightness))
    assert scene.legend.ticks == ["1e-8", "1e-6", "1e-4", "0.01", "1"]
    assert [scene.boxes[0].paint.fill, scene.boxes[-1].paint.fill] == [
        scene.legend.ramp[0],
        scene.legend.ramp[-1],
    ]


def test_gradients_off_the_scale_match_the_legend():
    scene = build_scene(troubled())
    paints, swatches = {box.title: box.paint for box in scene.boxes}, dict(scene.legend.swatches)
    assert paints["x"] == paints["sqrt"] == swatches["NaN or inf"]
    assert paints["dead"] == swatches["zero"]
    assert paints["target"] == swatches["no gradient"]
    assert len({paints[name] for name in ("x", "dead", "target", "relu")}) == 4


@pytest.mark.parametrize("gradient", [5e-324, 1.7e308, math.inf, 0.0, None])
def test_any_single_gradient_can_be_drawn(gradient):
    b = Builder()
    b.parameter("x", gradient=gradient)
    legend = build_scene(b.graph()).legend
    assert bool(legend.ramp) != bool(legend.swatches)


def test_a_long_network_wraps_into_columns():
    scene = build_scene(resnet())
    assert 1 < scene.width / scene.height < 3
    assert scene.notes == []


@pytest.mark.parametrize(("make", "size"), [(chain, 15_000), (recurrent, 100), (recurrent, 3000)])
def test_a_huge_graph_shows_its_end_and_says_so(make, size):
    graph = make(size)
    scene = build_scene(graph)
    ops = sum(vertex.kind == "op" for vertex in graph.vertices)
    assert f"of its {ops:,} ops" in scene.notes[0]
    assert len(scene.boxes) < 500
    assert len(graph.vertices) - 1 in {box.vertex for box in scene.boxes}


def test_a_place_in_a_sequential_is_not_shown_as_a_bare_number():
    words = {text.text for box in build_scene(dense(layer="3")).boxes for text in box.texts}
    assert "layer 3" in words
    assert "3" not in words
