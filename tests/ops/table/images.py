from functools import partial

from tests.ops import rows
from tests.ops.rows import index

row = partial(rows.row, always_contiguous=True)
IMAGES, VOLUMES = (2, 3, 4, 5), (2, 2, 5, 4, 3)
ROWS = [
    row("F.pad(a, (1, 2, -1, 3), value=1)", IMAGES),
    *(row(f"F.pad(a, (2, 1, 3, -1), {mode!r})", IMAGES) for mode in ("reflect", "replicate", "circular")),
    row("F.interpolate(a, scale_factor=(2, 3))", IMAGES, always_contiguous=False),
    row("F.interpolate(a, (7, 3), mode='nearest-exact')", IMAGES),
    row("F.interpolate(a, scale_factor=1.7, mode='linear')", (2, 3, 5)),
    row("F.interpolate(a, (3, 7), mode='area')", IMAGES),
    row("F.pixel_shuffle(a, 2)", (2, 8, 2, 3)),
    row("F.pixel_unshuffle(a, 2)", (3, 4, 6)),
    row("F.unfold(a, (2, 3), (2, 1), 1, (1, 2))", IMAGES),
    row("F.fold(a, (4, 5), 2, padding=(1, 0), stride=(2, 1))", (2, 8, 12)),
    row("F.adaptive_max_pool2d(a, (3, None), True)", IMAGES, always_contiguous=False),
    row("F.adaptive_max_pool1d(a, 4, True)", (2, 3, 9)),
    row("F.max_unpool2d(*F.max_pool2d(a, 2, return_indices=True), 2, output_size=a.shape)", IMAGES),
    row("F.max_pool3d(a, (3, 2, 2), 2, (1, 0, 1), ceil_mode=True, return_indices=True)", VOLUMES),
    row("F.avg_pool3d(a, (3, 2, 2), 2, (1, 0, 1), True, False)", VOLUMES, floats_only=True),
    row("F.adaptive_avg_pool3d(a, (2, None, 2))", VOLUMES, floats_only=True),
    row("F.conv3d(a, b, c, (2, 1, 1), 1, (2, 1, 1), 2)", VOLUMES, (4, 1, 2, 3, 2), (4,), floats_only=True),
    row("F.conv_transpose1d(a, b, c, 2, 1, 1, 2)", (2, 4, 5), (4, 3, 3), (6,), floats_only=True),
    row("F.one_hot(a), F.one_hot(a, 7)", index((2, 3), 5)),
    row(
        "[F.embedding_bag(a, b, a.new_tensor([0, 3, 3]), mode=m, padding_idx=1) for m in ('mean', 'max')]",
        index((8,), 5),
        (5, 3),
        has_second_oracle=False,
    ),
    row("F.interpolate(a * 1.0, (7, 3), mode='bicubic', align_corners=True)", IMAGES),
    row("F.interpolate(a * 1.0, (2, 8), mode='bilinear')", IMAGES),
    row("F.max_unpool1d(*F.max_pool1d(a, 2, return_indices=True), 2)", (2, 3, 8)),
    row(
        "F.conv_transpose2d(a, b, c, (2, 3), 1, (1, 0), dilation=(1, 2))",
        IMAGES,
        (3, 2, 3, 2),
        (2,),
        floats_only=True,
        always_contiguous=False,
    ),
    row(
        "F.affine_grid(a, (2, 1, 3, 4), True), F.affine_grid(a, (2, 1, 2, 5), False)",
        (2, 2, 3),
        floats_only=True,
    ),
    row(
        "F.grid_sample(a, b, align_corners=False)",
        IMAGES,
        (2, 3, 2, 2),
        floats_only=True,
        has_second_oracle=False,
    ),
]
