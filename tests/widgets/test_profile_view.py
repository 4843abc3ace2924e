import json

import pytest
import traitlets

import inbook
from inbook import nn
from inbook.widgets.profile import timeline
from tests.profiling.training import make_step, profiled


def data_of(profile):
    return json.loads(profile.show()._data)


def test_a_notebook_stores_the_same_text_every_time():
    _, step = make_step()
    first, _ = profiled(step)._repr_mimebundle_()
    assert first.keys() == {"application/vnd.jupyter.widget-view+json", "image/png", "text/plain"}
    view = profiled(step).show()
    assert first["text/plain"] == repr(view)
    assert " ms" not in repr(view)
    assert " ms" in str(view)


@pytest.mark.parametrize("is_compiled", [False, True], ids=["eager", "compiled"])
def test_the_timeline_has_one_step_and_each_kernel_has_one_row(is_compiled):
    profile = profiled(make_step(is_compiled)[1])
    data = data_of(profile)
    kernels = [block for block in data["chart"]["blocks"] if block["is_strong"]]
    assert 3 * len(kernels) == sum(profile.table()["calls"])
    assert (kernels[0]["tone"], kernels[-1]["label"]) == ("forward", "adam")
    for table in data["tables"].values():
        assert sorted(block for row in table["rows"] for block in row["lit"]) == [*range(len(kernels))]
        assert sum(row["selection"]["seconds"] for row in table["rows"]) == pytest.approx(profile.seconds)


def test_a_long_timeline_keeps_its_end(monkeypatch):
    monkeypatch.setattr(timeline, "MOST_KERNELS", 5)
    chart = data_of(profiled(inbook.ones(2).exp, 20))["chart"]
    assert chart["title"] == "The last 5 kernels"
    assert sum(block["is_strong"] for block in chart["blocks"]) == 5


def test_saving(tmp_path):
    model = nn.Sequential()
    model.add_module("</script>$\\x$\n層", nn.Tanh())
    profile = profiled(lambda: model(inbook.ones(2)))
    profile.show().by = "layer"
    for name, start in {
        "a.png": b"\x89PNG",
        "a.svg": b"<?xml",
        "a.html": b"<!doctype",
        "a.json": b"{",
    }.items():
        profile.save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert (tmp_path / "a.html").read_text().count("</script>") == 2
    assert "</script>" not in (tmp_path / "a.svg").read_text()
    with pytest.raises(ValueError, match=r"must end in \.png, \.svg, \.html or \.json"):
        profile.save(tmp_path / "a.txt")
    with pytest.raises(traitlets.TraitError):
        profile.show().by = "module"


def test_an_empty_profile_says_so():
    profile = profiled(lambda: None)
    assert data_of(profile)["notes"] == ["No kernel ran on this thread inside the block."]
    assert "image/png" in profile._repr_mimebundle_()[0]
