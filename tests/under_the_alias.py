"""Checks that need a process of their own, in which torch means inbook. test_alias.py runs this."""

import importlib
import importlib.metadata
import io
import pickle
import sys

import numpy as np
import pytest

import inbook


def modules_are_inbooks_own():
    import torch.nn.functional as F
    import torchvision.transforms
    from torch.autograd.function import Function
    from torch.utils.data import DataLoader

    assert (sys.modules["torch"], F) == (inbook, inbook.nn.functional)
    assert (DataLoader, Function) == (inbook.utils.data.DataLoader, inbook.autograd.Function)
    assert torchvision.transforms is inbook.vision.transforms
    assert F.__spec__.name == "inbook.nn.functional"
    assert pickle.loads(pickle.dumps(inbook.ones(1))).tolist() == [1]


def missing_modules_say_so():
    for name, advice in [
        ("torch.fx", r"inbook\.fx is not in it"),
        ("torch.utils.dta.sampler", r"inbook\.utils\.dta is not in it.*nearest.*: data"),
        ("torchvision.transform", "nearest.*: transforms"),
    ]:
        with pytest.raises(ModuleNotFoundError, match=advice):
            importlib.import_module(name)


def versions_pass_the_usual_checks():
    import torch
    import torchvision
    from packaging.version import parse

    assert torch.__version__ >= "2.5" and parse(torch.__version__) >= parse("2.9")
    assert int(torch.__version__.split(".")[1]) >= 12 and int(torchvision.__version__.split(".")[1]) >= 13
    assert importlib.metadata.version("torch") == torch.__version__ == "2.13.0+inbook"
    assert importlib.metadata.version("numpy") == np.__version__


def einops_works():
    import einops
    from einops.layers.torch import EinMix, Rearrange, Reduce

    array = np.arange(24.0).reshape(2, 3, 4)
    x = inbook.tensor(array, requires_grad=True)
    for call in [
        lambda x: einops.rearrange(x, "a b (c d) -> (a d) c b", d=2),
        lambda x: einops.rearrange([x, x], "n a b c -> a (n b) c"),
        lambda x: einops.repeat(x, "a b c -> a (b n) m c", n=2, m=3),
        lambda x: einops.einsum(x, x, "a b c, a d c -> b d"),
        lambda x: einops.unpack(*einops.pack([x, x[:, 0]], "a * c"), "a * c")[1],
        *(
            lambda x, how=how: einops.reduce(x, "a b c -> b", how)
            for how in ("min", "max", "sum", "mean", "prod")
        ),
    ]:
        assert call(x).requires_grad
        np.testing.assert_allclose(call(x).detach(), call(array))
    layers = inbook.nn.Sequential(
        Rearrange("a b c -> a c b"),
        EinMix("a c b -> a c d", weight_shape="b d", bias_shape="d", b=3, d=5),
        Reduce("a c d -> a d", "mean"),
    ).double()
    weight, bias = (parameter.detach().numpy() for parameter in layers.parameters())
    np.testing.assert_allclose(layers(x).detach(), array.mean(2) @ weight + bias.ravel())


def scientific_libraries_take_tensors():
    import pandas as pd
    from matplotlib.figure import Figure
    from scipy import special, stats
    from sklearn.linear_model import LinearRegression
    from sklearn.metrics import accuracy_score
    from sklearn.model_selection import train_test_split
    from tqdm.auto import tqdm

    x = inbook.arange(8.0).view(4, 2)
    train, test = train_test_split(x, test_size=1, shuffle=False)
    assert (train.tolist(), test.tolist()) == (x[:3].tolist(), x[3:].tolist())
    assert LinearRegression().fit(x, x.sum(1)).score(x, x.sum(1)) == pytest.approx(1)
    assert accuracy_score(inbook.tensor([1, 0]), inbook.tensor([1, 1])) == 0.5
    np.testing.assert_allclose(special.softmax(x, axis=1), x.softmax(1), rtol=1e-6)
    assert stats.pearsonr(x[:, 0], x[:, 1]).statistic == pytest.approx(1)
    assert pd.DataFrame(x).to_numpy().tolist() == x.tolist()
    assert [int(row[0]) for row in tqdm(x, file=io.StringIO())] == [0, 2, 4, 6]

    axes = Figure().subplots()
    (line,) = axes.plot(x[:, 0], x[:, 1])
    assert line.get_xydata().tolist() == axes.imshow(x).get_array().tolist() == x.tolist()
    assert axes.scatter(x[:, 0], x[:, 1], c=x[:, 0]).get_offsets().tolist() == x.tolist()
    assert axes.hist(x.flatten(), 2)[0].tolist() == [4, 4]


if __name__ == "__main__":
    inbook.alias_torch()
    inbook.alias_torch()  # a notebook's first cell may be run again
    modules_are_inbooks_own()
    missing_modules_say_so()
    versions_pass_the_usual_checks()
    scientific_libraries_take_tensors()
    einops_works()
    print("all passed")
