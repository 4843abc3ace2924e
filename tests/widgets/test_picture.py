import io

import matplotlib
import numpy as np
import pytest
from PIL import Image, ImageColor

from inbook.widgets.graph_scene import build_scene
from inbook.widgets.picture import HEADER_HEIGHT, draw_png
from tests.widgets.graphs import dense, troubled


def test_boxes_are_painted_where_the_scene_puts_them():
    scene = build_scene(troubled())
    png, width = draw_png(scene)
    image = Image.open(io.BytesIO(png)).convert("RGB")
    zoom = image.width / width
    for box in scene.boxes:
        x, y = (width - scene.width) / 2 + box.x + 5, HEADER_HEIGHT + box.y + box.height / 2
        assert image.getpixel((x * zoom, y * zoom)) == ImageColor.getrgb(box.paint.fill or "white")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", [r"$\nonsense{$", "$a_b_c$", '"]; a -> {b|<c>}', "卷积层", "a\nb\0"])
def test_any_name_is_drawn_as_plain_text(name):
    png, _ = draw_png(build_scene(dense(name)))
    assert png != draw_png(build_scene(dense("")))[0]


def test_the_users_matplotlib_settings_are_neither_used_nor_changed():
    def pixels():
        return np.asarray(Image.open(io.BytesIO(draw_png(build_scene(dense()))[0])))

    plain = pixels()
    settings = {"text.usetex": True, "figure.facecolor": "black", "font.size": 30, "savefig.dpi": 10}
    with matplotlib.rc_context({**settings, "figure.autolayout": True, "font.family": "serif"}):
        before = matplotlib.rcParams.copy()
        np.testing.assert_array_equal(pixels(), plain)
        assert dict.items(matplotlib.rcParams) == dict.items(before)
