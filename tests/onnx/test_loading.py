"""A loaded model is an ordinary module."""

import copy
import io
import pickle

import numpy as np
import onnx
import pytest
from onnx import helper

import inbook
from inbook import nn
from inbook.nn import functional as F
from inbook.onnx import backend
from inbook.onnx.naming import _RESERVED
from tests.onnx.models import assert_close, floats, of_nodes, parsed, runtime


def network():
    """As PyTorch exports one: it works out a reshape from its input's size."""
    weights = {"body.0.weight": floats(4, 1, 3, 3), "head.weight": floats(3, 36), "head.bias": floats(3)}
    weights |= {
        f"body.1.{name}": floats(4, seed=at) ** 2 for at, name in enumerate(["weight", "bias", "mean", "var"])
    }
    model = parsed(
        """net (float[batch, 1, 5, 5] images) => (float[batch, 3] logits) {
            edges = Conv(images, "body.0.weight")
            normal = BatchNormalization(edges, "body.1.weight", "body.1.bias", "body.1.mean", "body.1.var")
            active = Relu(normal)
            size = Shape<end = 1>(edges)
            rest = Constant<value_ints = [-1]>()
            shape = Concat<axis = 0>(size, rest)
            features = Reshape(active, shape)
            dropped = Dropout(features)
            logits = Gemm<transB = 1>(dropped, "head.weight", "head.bias")
        }""",
        **weights,
    )
    for node, scope in zip(
        model.graph.node, ["/body/body.0", "/body/body.1", "/body/body.2", *[""] * 5, "/head"], strict=True
    ):
        node.name = f"{scope}/{node.op_type}"
    return model


@pytest.fixture
def model():
    return inbook.onnx.load(network())


@pytest.fixture
def images():
    return inbook.from_numpy(floats(6, 1, 5, 5))


def test_it_runs_at_any_batch_size_by_position_or_name(model, images):
    assert isinstance(model, nn.Module) and not model.training
    assert (model.input_names, model.output_names) == (["images"], ["logits"])
    for batch in (images, images[:1], images[:4], images):
        assert_close([model(batch), model(images=batch)], runtime(network(), batch) * 2)


def test_weights_have_the_files_names(model):
    assert {*dict(model.named_buffers())} == {"body.1.mean", "body.1.var"}
    assert {*model.state_dict()} == {each.name for each in network().graph.initializer}
    assert model.get_submodule("body.0").weight.requires_grad


def test_only_what_is_learnt_is_a_parameter():
    model = parsed(
        """f (float[1, 1, 2, 2] x) => (float[1, 1, 4, 4] y) {
            w = Constant<value = float[1, 1, 1, 1] {2}>()
            scales = Concat<axis = 0>(ones, twos)
            a = Conv(x, w)
            b = Resize(a, , scales)
            c = Add(b, mask)
            d = Mul(c, half)
            y = Add(d, shift)
        }""",
        ones=np.ones(2, "f"),
        twos=np.full(2, 2, "f"),
        mask=np.array([0, 0, 0, -np.inf], "f"),
        half=np.array(0.5, "f"),
        shift=floats(4),
        unused=floats(2),
    )
    loaded = inbook.onnx.load(model)
    assert ({*dict(loaded.named_parameters())}, {*dict(loaded.named_buffers())}) == ({"w", "shift"}, {"mask"})


def test_weights_that_pytorch_stored_once_are_trained_apart():
    model = parsed(
        "f (float[2] x) => (float[2] y) { b = Identity(a) z = Mul(x, a) y = Add(z, b) }", a=floats(2)
    )
    model.producer_name = "pytorch"
    loaded = inbook.onnx.load(model)
    assert inbook.equal(loaded.a, loaded.b) and loaded.a.data_ptr() != loaded.b.data_ptr()


def fit(model, images, wrap=lambda step: step):
    inbook.manual_seed(0)
    optimizer, labels = inbook.optim.Adam(model.parameters(), 0.05), inbook.arange(6) % 3

    @wrap
    def step(images, labels):
        optimizer.zero_grad()
        loss = F.cross_entropy(model(images), labels)
        loss.backward()
        optimizer.step()
        return loss

    return [step(images[:size], labels[:size]).item() for size in [6] * 15 + [4] * 5], step


@pytest.mark.filterwarnings("error")
def test_it_is_fine_tuned_alike_when_compiled(model, images):
    before, twin = copy.deepcopy(model.state_dict()), copy.deepcopy(model)
    (losses, _), (replayed, step) = fit(model.train(), images), fit(twin.train(), images, inbook.compile)
    assert losses == replayed and step.replays >= 15
    assert np.mean(losses[10:15]) < losses[0] / 2
    assert not any(inbook.equal(before[name], weight) for name, weight in model.state_dict().items())


@pytest.mark.filterwarnings("error")
def test_compiled_inference_follows_the_weights(model, images):
    compiled = inbook.compile(model)
    with inbook.no_grad():
        for _ in range(5):
            model.head.weight *= 2
            assert_close(compiled(images), model(images))
    assert compiled.replays


def test_train_and_eval_switch_dropout_and_batch_norm(model, images):
    norm, first = nn.BatchNorm2d(4), model(images)
    norm.load_state_dict(
        dict(zip(norm.state_dict(), model.get_submodule("body.1").state_dict().values(), strict=False))
    )
    assert_close(model.train().cut("normal")(images), norm(model.cut("edges")(images)))
    assert_close(model.get_buffer("body.1.mean"), norm.running_mean)
    assert not inbook.equal(model(images), model(images))
    assert inbook.equal(model.eval()(images), model(images)) and not inbook.equal(model(images), first)


def test_watch_finds_a_fault_in_its_training(model, images):
    optimizer = inbook.optim.SGD(model.train().parameters(), 0.01)
    with inbook.watch(model, display=False) as run:
        for _ in range(30):
            optimizer.zero_grad()
            F.cross_entropy(model(images).softmax(1), inbook.arange(6) % 3).backward()
            optimizer.step()
    assert "softmax" in run.findings[0].code


def test_it_is_cut_at_a_value(model, images):
    assert model.value_names == ["images", "edges", "normal", "active", "features", "dropped", "logits"]
    body, head = model.cut("features"), model.cut(inputs="features")
    assert inbook.equal(head(body(images)), model(images))
    assert [*map(id, (*body.parameters(), *head.parameters()))] == [*map(id, model.parameters())]
    assert [each.shape for each in model.cut(["logits", "edges"])(images)] == [(6, 3), (6, 4, 3, 3)]


def test_a_bad_cut_says_why(model):
    with pytest.raises(KeyError, match="no value 'feature'; did you mean 'features'"):
        model.cut("feature")
    with pytest.raises(KeyError, match="did you mean 'logits'"):
        model.cut("/head/Gemm")
    with pytest.raises(ValueError, match=r"also depend on \['images'\]"):
        model.cut(inputs="active")
    with pytest.raises(TypeError, match="outputs must be the name of a value"):
        model.cut(3)
    with pytest.raises(TypeError, match="can't be called alone"):
        model.head(inbook.ones(1, 36))


def test_a_part_is_hooked_or_replaced(model, images):
    seen, body = [], model.cut("active")
    model.body.register_forward_hook(lambda module, args, out: seen.append((args, out)))
    model.head = nn.Linear(36, 7)
    assert model(images).shape == (6, 7)
    assert seen[0][0] == (images,) and inbook.equal(seen[0][1], body(images))
    model.body = nn.Conv2d(1, 4, 3)
    with pytest.raises(
        RuntimeError, match="'edges' is needed later, but the layer that made it has been replaced"
    ):
        model(images)


def test_the_views_use_the_files_names(model, images):
    graph, table = str(inbook.show_graph(model, images)), str(inbook.summary(model, images))
    assert "body.0.weight" in graph and "head" in graph and "Shape" not in graph + table
    assert "BatchNormalization" in table and f"{sum(each.numel() for each in model.parameters())}" in table
    assert "-> features" in repr(model)


def test_it_is_pickled_and_its_weights_are_saved(model, images):
    wanted, file = model(images), io.BytesIO()
    assert inbook.equal(pickle.loads(pickle.dumps(model))(images), wanted)
    inbook.save({name: each * 0 for name, each in model.state_dict().items()}, file)
    model.load_state_dict(inbook.load(io.BytesIO(file.getvalue())), assign=True)
    assert not model(images).any()


@pytest.mark.parametrize(
    "names",
    [
        ("training", "type"),
        ("a", "a.b"),
        ("a..b", ".a"),
        ("<b>/x", "x/" * 2000),
        ("n", "n.w"),
        ("cut", "_network"),
    ],
)
def test_any_names_will_do(names):
    nodes = [
        helper.make_node("Mul", ["x", names[0]], ["z"], names[1]),
        helper.make_node("Add", ["z", names[1]], ["y"], names[0]),
    ]
    x = floats(2)
    model = of_nodes(nodes, {"x": x}, ["y"], initializers={name: floats(2, seed=len(name)) for name in names})
    loaded = inbook.onnx.load(model)
    assert len(loaded.state_dict()) == 2
    assert_close(loaded.train().cut("y")(inbook.tensor(x)), runtime(model, x))


def test_no_name_in_a_file_can_hide_an_attribute(model):
    for module in (model, model.head.Gemm):
        assert {*dir(type(module)), *vars(module)} - {*module._modules} <= _RESERVED


def test_a_long_chain_of_constants_and_layers():
    count, x = 3000, floats(2)
    nodes = [
        helper.make_node("Neg", [f"{chain}{n}"], [f"{chain}{n + 1}"]) for chain in "cx" for n in range(count)
    ]
    nodes.append(helper.make_node("Add", [f"x{count}", f"c{count}"], ["y"]))
    model = of_nodes(nodes, {"x0": x}, ["y"], initializers={"c0": np.array(1, "f")})
    assert_close(inbook.onnx.load(model)(inbook.tensor(x)), x + 1)


def test_a_constant_output_is_the_callers_own():
    model = inbook.onnx.load(parsed("f (float[n] x) => (int64[1] y) { y = Shape(x) }"))
    model(inbook.ones(3)).add_(1)
    assert model(inbook.ones(3)).tolist() == [3]


def test_local_functions_are_expanded():
    model = parsed(
        """f (float[2] x) => (float[2] y) { y = own.Twice(x) }
        <domain: "own", opset_import: ["": 20]> Twice (a) => (b) { b = Add(a, a) }"""
    )
    assert inbook.onnx.load(model)(inbook.ones(2)).tolist() == [2, 2]


def test_paths_files_and_external_weights(tmp_path, model, images):
    onnx.save(network(), tmp_path / "whole.txt", "protobuf")
    onnx.save(network(), tmp_path / "m.onnx", save_as_external_data=True, location="m.bin", size_threshold=0)
    for source in (
        tmp_path / "m.onnx",
        str(tmp_path / "whole.txt"),
        io.BytesIO(network().SerializeToString()),
    ):
        assert inbook.equal(inbook.onnx.load(source)(images), model(images))


def test_the_backend_has_the_standard_interface(images):
    x = images.numpy()
    for inputs in (x, [x], {"images": x}):
        assert_close(backend.run_model(network(), inputs)["logits"], runtime(network(), x))
    assert_close(backend.run_node(helper.make_node("Add", ["a", "b"], ["c"]), [x, x[::-1]]), x + x[::-1])
    assert backend.supports_device("CPU") and not backend.supports_device("CUDA")
    assert backend.is_compatible(network())
    assert not backend.is_compatible(parsed("f (float[2, 2] x) => (float y) { y = Det(x) }"))
    with pytest.raises(TypeError, match="threads"):
        backend.prepare(network(), threads=2)


def spelt_out(axis=-1, half=0.5):
    numbers = {"two": 2, "eps": 1e-3, "root": 2**0.5, "one": 1, "half": half}
    return parsed(
        f"""f (float[2, 4] x) => (float[2, 4] y) {{
            mean = ReduceMean<axes = [{axis}]>(x) centred = Sub(x, mean) squares = Pow(centred, two)
            var = ReduceMean<axes = [{axis}]>(squares) padded = Add(var, eps) spread = Sqrt(padded)
            normal = Div(centred, spread) scaled = Mul(scale, normal) h = Add(scaled, bias)
            a = Div(h, root) b = Erf(a) c = Add(b, one) d = Mul(h, c) g = Mul(d, half)
            powers = Exp(g) total = ReduceSum<axes = [1]>(powers) logs = Log(total) y = Sub(g, logs)
        }}""",
        11,
        scale=floats(4),
        bias=floats(4, seed=1),
        **{name: np.array(number, "f") for name, number in numbers.items()},
    )


@pytest.mark.parametrize(
    "settings, kinds",
    [
        ({}, ["LayerNormalization", "Gelu", "LogSoftmax"]),
        ({"axis": 0, "half": 0.4}, ["Mul", "Mul", "LogSoftmax"]),
    ],
)
def test_layers_that_are_spelt_out_run_as_one(settings, kinds):
    model, x = inbook.onnx.load(spelt_out(**settings)), inbook.tensor(floats(2, 4))
    assert [type(each).__name__ for each in model.children()][-3:] == kinds
    assert_close(model(x), runtime(spelt_out(**settings), x))
    assert_close(model.cut(["y", "mean"])(x), [model(x), x.mean(settings.get("axis", -1), keepdim=True)])


def masked():
    return parsed(
        """net (float[n, 3] x) => (float[n, 3] y, bool[n, 3] above) {
            zero = Constant<value = float {0}>()
            mixing = Constant<value = float[3, 3] {1, 0, 1, 0, 2, 0, 0, 0, 3}>()
            row = Reshape(mask, three)
            hidden = Equal(row, zero)
            shown = Cast<to = 1>(hidden)
            weighted = MatMul(x, weight)
            mixed = MatMul(weighted, mixing)
            shift = MatMul(shown, weight)
            y = Add(mixed, shift)
            scores = MatMul(x, judge)
            above = Greater(scores, zero)
        }""",
        weight=floats(3, 3),
        judge=floats(3, 3),
        mask=np.array([[1, 0, 1]], "f"),
        three=np.array([3]),
    )


def test_a_mask_that_is_only_compared_is_a_buffer():
    model = inbook.onnx.load(masked())
    assert [list(dict(x)) for x in (model.named_parameters(), model.named_buffers())] == [
        ["weight", "judge"],
        ["mask"],
    ]


def test_constants_and_casts_follow_the_weights_dtype():
    model, x = inbook.onnx.load(masked()), inbook.from_numpy(floats(2, 3))
    wanted = model(x)[0]
    assert_close(model.double().cut("y")(x.double()).float(), wanted)
    assert model.bfloat16()(x.bfloat16())[0].dtype is inbook.bfloat16
    assert model.float()(x)[0].dtype is inbook.float32
