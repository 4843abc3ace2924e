import itertools

import pytest

import inbook
from inbook import nn
from inbook.widgets.canvas import text_width
from inbook.widgets.graph.items import ENTRY, EXIT
from inbook.widgets.graph.picture import placed_frames
from tests.widgets import programs


def titles(box):
    return [item.title for item in box.children]


def item_of(view, title):
    return next(item for item in view._scene.items if item.title.startswith(title))


def overlap(a, b):
    return all(a[i] < b[i + 2] - 0.01 and b[i] < a[i + 2] - 0.01 for i in (0, 1))


def check_drawing(scene, opened):
    """No two cards or labels overlap, and no wire runs through a card."""
    cards, labels, segments = [], [], []
    for frame, x, y in placed_frames(scene.frame(opened), 0, 0):
        if frame.is_closed:
            cards.append((x, y, x + frame.width, y + frame.height))
        for kid, left, top in frame.kids:
            assert 0 <= left <= frame.width - kid.width and 0 <= top <= frame.height - kid.height
        for (across, down), output in frame.labels:
            half = text_width(output.label, 11) / 2
            labels += [(x + across - half, y + down - 6, x + across + half, y + down + 6)] * bool(half)
        for wire in frame.wires:
            for (x0, y0), (x1, y1) in itertools.pairwise(wire.points):
                segments.append((x + min(x0, x1), y + min(y0, y1), x + max(x0, x1), y + max(y0, y1)))
    assert not [pair for pair in itertools.combinations(cards + labels, 2) if overlap(*pair)]
    assert not [pair for pair in itertools.product(cards, segments) if overlap(*pair)]


def sources(box, port):
    """The cards from which wires reach a port, followed through entries and exits."""
    for source in (source for source, targets in box.links.items() if port in targets):
        if source.child == ENTRY:
            yield from sources(box.parent, (box.place, source.number))
            for exit, entry in box.returns:
                yield from sources(box, (EXIT, exit)) if entry == source.number else ()
        elif (child := box.children[source.child]).children:
            yield from sources(child, (EXIT, source.number))
        else:
            yield child


def check_wiring(scene):
    for place, (card, _) in scene.cards.items():
        assert scene.graph.vertices[card.vertex].label == scene.graph.vertices[place].label
        drawn = {each for port in card.inputs.values() for each in sources(card.parent, (card.place, port))}
        makers = [scene.cards.get(edge.vertex) for edge in scene.graph.vertices[place].inputs]
        assert {maker[0] for maker in makers if maker} <= drawn
    assert len(scene.cards) == sum(vertex.kind == "op" for vertex in scene.graph.vertices)


TANGLES = [lambda seed=seed: programs.tangle(seed, 70 if seed % 5 == 0 else 20) for seed in range(25)]


@pytest.mark.parametrize("program", programs.PROGRAMS + TANGLES)
def test_every_edge_is_drawn_and_nothing_overlaps(program):
    view = program()
    check_wiring(view._scene)
    for opened in ([], view._opened, [item.id for item in view._scene.items]):
        check_drawing(view._scene, set(opened))


@pytest.mark.parametrize("program", [programs.resnet, programs.gpt, programs.nested_loops])
def test_it_starts_at_a_level_that_fits(program):
    view = program()
    assert view._opened and view._scene.fits(set(view._opened))


def test_stacked_layers_fold_and_keep_their_names():
    blocks = item_of(programs.gpt(), "Block")
    assert (blocks.title, blocks.names) == ("Block ×5", [f"h.{i}" for i in range(5)])
    assert titles(blocks) == ["LayerNorm", "Attention", "add", "LayerNorm", "FeedForward", "add"]


def test_layers_of_other_widths_do_not_fold():
    model = nn.Sequential(*(nn.Linear(width, width + 1) for width in range(1, 9)))
    assert titles(inbook.show_graph(model, inbook.ones(1))._scene.root).count("Linear") == 8


def test_loops_fold_whole():
    loop = item_of(programs.lstm_by_steps(), "LSTMCell")
    assert (loop.title, len(loop.returns)) == ("LSTMCell ×20", 2)
    assert item_of(programs.growing(), "repeat").title == "repeat ×9"
    outer = item_of(programs.nested_loops(), "repeat")
    assert (outer.title, titles(outer)) == ("repeat ×4", ["repeat ×12", "exp"])


def test_a_long_graph_with_no_repeats_comes_in_parts():
    scene = programs.tangle(0, 1500)._scene
    assert max(len(item.children) for item in scene.items) < 70
    check_wiring(scene)


def test_a_scalar_expression_reads_like_a_blackboard():
    assert set(titles(programs.scalars()._scene.root)) == {"a", "b", "c = a × b", "c + a", "loss = sub(1, ·)"}


def test_inputs_keep_their_order():
    a, b = inbook.ones(2, requires_grad=True), inbook.ones(2, requires_grad=True)
    for first, second in ((a, b), (b, a)):
        card = inbook.show_graph(first.exp() / second.sin())._scene.root.children[-1]
        assert [next(sources(card.parent, (card.place, port))).title[:3] for port in (0, 1)] == ["exp", "sin"]


def test_broadcasts_conversions_and_cuts_are_marked():
    view = programs.faulty()
    subtraction = item_of(view, "sub")
    assert [row.text for row in subtraction.rows] == [
        "broadcast 6×1 → 6×6",
        "broadcast 6 → 6×6",
        "float32 → float64",
    ]
    assert subtraction.stretched == [0, 1]
    assert item_of(view, "detach").rows[-1].text == "✂ detached"
    assert not item_of(view, "detach").leaving[0].is_tracked
    assert "stem.weight, frozen" in str(view)


@pytest.mark.parametrize(
    "show",
    [
        lambda: inbook.show_graph(inbook.ones((), requires_grad=True)),
        lambda: inbook.show_graph(inbook.ones(0, 3, requires_grad=True).exp().sum()),
        lambda: inbook.show_graph(nn.Identity(), inbook.ones(2)),
        lambda: inbook.show_graph(lambda x: (x + 1, x, x + 1), inbook.arange(3)),
        lambda: inbook.show_graph(lambda: [inbook.ones(1) for _ in range(9)]),
    ],
)
def test_odd_graphs_are_drawn(show, open_saved):
    view = show()
    assert view._picture().render("png")
    open_saved(view).locator(".inbook-card").last.locator(".inbook-figure").first.click()


def test_modules_may_nest_deeply():
    model = nn.Linear(1, 1)
    for _ in range(150):
        model = nn.Sequential(nn.Tanh(), model)
    assert "151 ops" in str(inbook.show_graph(model, inbook.ones(1)))


def test_several_models_go_by_their_variables_and_show_what_they_are_given():
    maker, critic = (nn.Sequential(nn.Linear(2, 2), nn.Tanh()) for _ in range(2))
    fake = maker(inbook.ones(2))
    root = inbook.show_graph(critic(fake) + critic(fake.detach()))._scene.root
    assert [item.names for item in root.children if item.children] == [["maker"], ["critic"], ["critic"]]
    assert "detach" in titles(root)


def test_a_much_used_input_still_starts_the_graph():
    view = inbook.show_graph(lambda x: (x.sin() + x) * x / x - x, inbook.ones(9))
    assert "input" in titles(view._scene.root)


def test_a_loop_does_not_pass_off_its_first_number_as_every_repeats():
    x = inbook.ones(2, requires_grad=True)
    for step in range(5):
        x = x * step + 2
    assert titles(item_of(inbook.show_graph(x), "repeat")) == ["mul(·, varies)", "add(·, 2)"]


def test_a_closed_loop_is_labelled_with_the_shape_that_leaves_it():
    assert [output.label for output in item_of(programs.growing(), "repeat").leaving] == ["10×2"]
