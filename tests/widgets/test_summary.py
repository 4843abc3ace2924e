import ast
import gc
import weakref

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

import inbook
from inbook import nn
from inbook.text.gpt2 import GPT2
from inbook.vision.models import resnet18
from tests.widgets.jupyterlab import MARKUP, ask_kernel


def lines(view):
    return [" ".join(line.split()) for line in str(view).splitlines()]


def pytorchs_flops(run):
    with FlopCounterMode(display=False) as counter:
        run()
    return counter.get_total_flops()


def cnn(nn):
    return nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.ReLU(inplace=True),
        nn.Conv2d(4, 6, 2, stride=2, groups=2),
        nn.ConvTranspose2d(6, 2, 2, stride=2),
        nn.Identity(),
        nn.Dropout(),
        nn.Flatten(),
        nn.Linear(72, 5),
    ).eval()


class Broken(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Linear(4, 3), nn.Linear(5, 2))
        self.head = nn.Linear(2, 1)

    def forward(self, x):
        return self.head(self.body(x))


def test_a_cnn_by_hand_and_by_pytorch():
    view = inbook.summary(cnn(nn), inbook.zeros(3, 2, 8, 8))
    assert lines(view)[:10] == [
        "Layer Input Output Parameters FLOPs Activations",
        "Sequential 3×2×8×8 3×5 545 22.9 k 4.2 kB",
        "0 (Conv2d) 3×2×8×8 3×4×6×6 76 15.6 k 1.7 kB",
        "1 (ReLU) 3×4×6×6 3×4×6×6",
        "2 (Conv2d) 3×4×6×6 3×6×3×3 54 2.6 k 648 B",
        "3 (ConvTranspose2d) 3×6×3×3 3×2×6×6 50 2.6 k 1.7 kB",  # its bias is added by a second op
        "4 (Identity) 3×2×6×6 3×2×6×6",
        "5 (Dropout) 3×2×6×6 3×2×6×6",
        "6 (Flatten) 3×2×6×6 3×72",
        "7 (Linear) 3×72 3×5 365 2.2 k 60 B",
    ]
    assert view.totals.flops == 2 * (432 * 18 + 162 * 8 + 162 * 8 + 15 * 72)
    assert view.totals.flops == pytorchs_flops(lambda: cnn(torch.nn)(torch.zeros(3, 2, 8, 8)))
    assert view.totals.activation_bytes == 4 * (432 + 162 + 2 * 216 + 15)


def test_resnet18():
    def pytorchs():
        def convolve(x, width, size, stride=1):
            return torch.conv2d(x, torch.zeros(width, x.shape[1], size, size), None, stride, size // 2)

        x = torch.max_pool2d(convolve(torch.zeros(1, 3, 224, 224), 64, 7, 2), 3, 2, 1)
        for width in (64, 64, 128, 128, 256, 256, 512, 512):
            stride = width // x.shape[1]
            shortcut = convolve(x, width, 1, stride) if stride > 1 else x
            x = convolve(convolve(x, width, 3, stride), width, 3) + shortcut
        return x.mean((2, 3)) @ torch.zeros(512, 1000)

    totals = inbook.summary(resnet18(), inbook.zeros(1, 3, 224, 224)).totals
    assert totals.parameters == 11_689_512
    stem, full, head = 112**2 * 64 * 147, 56**2 * 64 * 576, 512_000
    assert totals.flops == 2 * (stem + 4 * full + 3 * (3.5 * full + full // 18) + head)
    assert totals.flops == pytorchs_flops(pytorchs)


def test_an_lstm():
    view = inbook.summary(nn.LSTM(3, 5, 2, bidirectional=True), inbook.zeros(7, 2, 3))
    assert view.totals.flops == 2 * (7 * 2) * 2 * (4 * 5) * ((3 + 5) + (10 + 5))
    assert "7×2×10, 4×2×5, 4×2×5" in lines(view)[1]
    # In float32 PyTorch takes a fused kernel that its counter doesn't know.
    reference = torch.nn.LSTM(3, 5, 2, bidirectional=True).double()
    assert view.totals.flops == pytorchs_flops(lambda: reference(torch.zeros(7, 2, 3).double()))
    assert view.totals.parameters == sum(each.numel() for each in reference.parameters())


def test_gpt2():
    words, length, width, depth = 50, 6, 8, 3

    def pytorchs():
        x = torch.zeros(2, length, width)
        for _ in range(depth):
            query, key, value = (
                torch.nn.Linear(width, 3 * width)(x).view(2, length, 3, 2, -1).permute(2, 0, 3, 1, 4)
            )
            x = ((query @ key.mT).softmax(-1) @ value).transpose(1, 2).flatten(2)
            for sizes in ((width, width), (width, 4 * width), (4 * width, width)):
                x = torch.nn.Linear(*sizes)(x)
        return x @ torch.zeros(width, words)

    view = inbook.summary(GPT2(words, 16, width, depth, 2), inbook.zeros(2, length, dtype=inbook.int64))
    per_token = depth * (12 * width**2 + 2 * length * width) + words * width
    assert view.totals.flops == 2 * 2 * length * per_token == pytorchs_flops(pytorchs)
    assert view.totals.parameters == (words + 16 + 2) * width + depth * (12 * width**2 + 13 * width)
    assert sum(line.startswith("add() ×2") for line in lines(view)) == depth


def test_shared_frozen_repeated_and_idle_layers():
    class Odd(nn.Module):
        def __init__(self):
            super().__init__()
            self.spare, self.head = nn.Linear(2, 2).requires_grad_(False), nn.Linear(4, 10)
            self.embed, self.cell = nn.Embedding(10, 4), nn.Linear(4, 4, bias=False)
            self.head.weight = self.embed.weight

        def forward(self, ids, steps):
            x = self.embed(ids)
            for _ in range(steps):
                x = self.cell(x)[1:]
            return self.head(x)

    view = inbook.summary(Odd(), inbook.arange(5), steps=3)
    assert lines(view)[1:7] == [
        "Odd [6 frozen] 5 2×10 72 544 352 B",
        "embed (Embedding) 5 5×4 40 80 B",
        "cell (Linear) ×3 5×4 | … | 3×4 5×4 | … | 3×4 16 384 192 B",
        "head (Linear) [40 shared] 2×4 2×10 50 160 80 B",
        "spare (Linear) [frozen] [never ran] 6",
        "72 parameters (66 trainable, 6 frozen, 40 shared, 288 B)",
    ]


def test_a_module_at_two_places_has_a_call_at_each():
    layer = nn.Linear(2, 2)
    view = inbook.summary(nn.Sequential(layer, nn.Identity(), layer), inbook.zeros(1, 2))
    assert lines(view)[4] == "2 (Linear) [shared] 1×2 1×2 6 8 8 B"
    assert (view.totals.parameters, view.totals.flops) == (6, 16)


def test_layers_in_a_plain_list_are_pointed_out():
    class Listed(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = [nn.Linear(2, 2)]

        def forward(self, x):
            return self.layers[0](x)

    view = inbook.summary(Listed(), inbook.zeros(1, 2))
    assert (view.totals.parameters, view.totals.flops) == (0, 8) and "nn.ModuleList" in str(view)


def test_lazy_layers_stay_lazy():
    model = nn.Sequential(nn.LazyLinear(3), nn.Linear(3, 1))
    seed = inbook.get_rng_state()
    assert lines(inbook.summary(model))[:4] == [
        "Layer Parameters",
        "Sequential 4",
        "0 (LazyLinear) [lazy]",
        "1 (Linear) 4",
    ]
    assert lines(inbook.summary(model, inbook.zeros(2, 5)))[2] == "0 (LazyLinear) 2×5 2×3 18 60 24 B"
    assert model[0].has_uninitialized_params() and inbook.equal(seed, inbook.get_rng_state())
    assert model(inbook.zeros(2, 7)).shape == (2, 1)


def test_a_failure_stands_in_place():
    shown = lines(inbook.summary(Broken(), inbook.zeros(2, 4)))
    assert shown[3:5] == ["0 (Linear) 2×4 2×3 15 48 24 B", "1 (Linear) [failed] 2×3 12"]
    assert shown[5].startswith("! RuntimeError: linear")
    assert shown[-6:-4] == ["! at: return self.head(self.body(x))", "head (Linear) [not reached] 3"]


def test_an_error_that_forward_caught_is_not_the_failure():
    class Forgiving(Broken):
        def forward(self, x):
            try:
                self.body(x)
            except RuntimeError:
                raise KeyError from None

    assert lines(inbook.summary(Forgiving(), inbook.zeros(2, 4)))[1:3] == [
        "Forgiving [failed] 2×4 30 48 24 B",
        "! KeyError",
    ]


def test_wrong_arguments_are_explained():
    assert "give inbook.zeros(shape)" in str(inbook.summary(Broken(), (2, 4)))
    with pytest.raises(TypeError, match=r"expected an inbook\.nn\.Module, got torch\.nn"):
        inbook.summary(torch.nn.ReLU())


def test_looking_changes_nothing_and_holds_no_tensors():
    model = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(4), nn.Dropout(), Broken())
    x = inbook.randn(8, 4)
    seed, before = inbook.get_rng_state(), x.clone()
    view = inbook.summary(model, x)
    assert inbook.equal(seed, inbook.get_rng_state()) and inbook.equal(x, before)
    assert not model[1].running_mean.any()
    assert not any(each._forward_hooks or each._forward_pre_hooks for each in model.modules())
    references = [weakref.ref(each) for each in (model, model[1].weight, x)]
    del model, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 3
    assert "[failed]" in view._repr_mimebundle_()[0]["text/plain"]


def test_a_long_table_opens_at_its_failure_and_folds_by_keyboard(open_saved):
    model = nn.Sequential(*(nn.Sequential(nn.Identity(), nn.Identity()) for _ in range(80)), Broken())
    view = inbook.summary(model, inbook.zeros(2, 4))
    assert "… 160 inner rows" in repr(view) and "[failed]" in repr(view)
    shown = open_saved(view)
    failure, scroller = shown.locator(".summary-failure"), shown.locator(".summary-scroller")
    assert "test_summary.py, line" in failure.inner_text()
    assert shown.locator(".summary-row").count() == 86
    for key in ("Home", "ArrowDown", "ArrowRight", "ArrowDown"):
        scroller.press(key)
    assert shown.locator(".summary-row").count() == 88
    assert shown.locator(".summary-details b").inner_text() == "0.0"
    shown.get_by_text("Close all").click()
    assert failure.count() == 0


def test_in_jupyterlab(run_notebook, page):
    run_notebook(
        "import inbook\nfrom inbook import nn\nmodel = nn.Sequential()\n"
        f"model.add_module({MARKUP!r}, nn.Sequential(nn.Linear(2, 3)))\n"
        "view = inbook.summary(model, inbook.ones(1, 2))\nview"
    )
    page.locator(".summary-row", has_text=MARKUP).click()
    assert page.locator(".summary-row").count() == 2
    selection = ast.literal_eval(ask_kernel(page, "view.selection"))
    assert (selection["layer"], selection["parameters"], selection["flops"]) == (MARKUP, 9, 12)
    assert page.locator(".inbook-summary img").count() == 0
