from functools import partial

from tests.ops import rows

row = partial(rows.row, floats_only=True)

ROWS = [
    row("F.conv2d(a, b, c)", (2, 3, 6, 5), (4, 3, 3, 2), (4,)),
    row("F.conv2d(a, b, c, padding=1)", (2, 1, 5, 5), (3, 1, 3, 3), (3,)),
    row("F.conv2d(a, b)", (2, 3, 4, 5), (5, 3, 1, 1)),
    row("F.conv2d(a, b, stride=2, padding=(2, 1))", (2, 3, 7, 6), (2, 3, 3, 3)),
    row("F.conv2d(a, b, stride=(1, 3), dilation=(2, 1))", (1, 2, 7, 9), (3, 2, 2, 2)),
    row("F.conv2d(a, b, c, groups=2)", (2, 4, 5, 4), (6, 2, 2, 3), (6,)),
    row("F.conv2d(a, b, c, padding=1, groups=5)", (2, 5, 4, 4), (5, 1, 3, 3), (5,)),
    row("F.conv2d(a, b, stride=2, groups=3)", (2, 3, 5, 5), (6, 1, 2, 2)),
    row("F.conv2d(a, b, padding='same', dilation=(1, 2))", (2, 2, 5, 6), (3, 2, 2, 3)),
    row("F.conv2d(a, b, padding='valid')", (2, 2, 3, 3), (3, 2, 3, 3)),
    row("F.conv2d(a, b, c)", (3, 5, 5), (2, 3, 3, 3), (2,)),
    row("F.conv2d(a, b, c)", (0, 3, 5, 5), (2, 3, 3, 3), (2,)),
    row("F.conv2d(a, b).view(2, -1)", (2, 1, 4, 4), (3, 1, 2, 2)),
    row("F.conv1d(a, b, c, stride=2, padding=1)", (2, 3, 9), (4, 3, 3), (4,), always_contiguous=True),
    row("F.conv1d(a, b, padding='same', groups=2)", (4, 9), (2, 2, 4), always_contiguous=True),
]
