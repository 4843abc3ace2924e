from tests.ops.rows import row

IMAGES = (2, 3, 7, 6)
ROWS = [
    row("F.max_pool2d(a, 2)", IMAGES),
    row("F.max_pool2d(a, 3, 2, 1, return_indices=True)", IMAGES),
    row("F.max_pool2d(a, (2, 3), (2, 1), dilation=(2, 1), ceil_mode=True)", IMAGES),
    row("F.max_pool2d(a, 2, return_indices=True)", (3, 4, 5)),
    row("F.max_pool2d(a, 2)", (0, 3, 4, 4)),
    row("F.max_pool1d(a, 3, 2, 1, return_indices=True)", (2, 3, 9), always_contiguous=True),
    row("F.max_pool1d(a, 2, ceil_mode=True)", (3, 9)),
    row("F.avg_pool2d(a, 2)", IMAGES, floats_only=True),
    row("F.avg_pool2d(a, 3, 2, 1, ceil_mode=True)", IMAGES, floats_only=True),
    row("F.avg_pool2d(a, 3, 2, 1, ceil_mode=True, count_include_pad=False)", IMAGES, floats_only=True),
    row("F.avg_pool2d(a, (2, 3), divisor_override=5)", (3, 4, 7), floats_only=True),
    row("F.avg_pool1d(a, 3, 2, 1)", (2, 3, 9), floats_only=True, always_contiguous=True),
    row("F.adaptive_avg_pool2d(a, 1)", IMAGES, floats_only=True),
    row("F.adaptive_avg_pool2d(a, (3, 8))", IMAGES, floats_only=True),
    row("F.adaptive_avg_pool2d(a, (None, 4))", (3, 5, 6), floats_only=True),
    row("F.adaptive_avg_pool1d(a, 4)", (2, 3, 9), floats_only=True, always_contiguous=True),
]
