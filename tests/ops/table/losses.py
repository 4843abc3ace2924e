from tests.ops.rows import constant, index, positive, row

WEIGHTS = constant(positive(5))
ROWS = [
    *(
        each
        for how in ("reduction='mean'", "reduction='sum'", "reduction='none'")
        for each in [
            row(f"F.mse_loss(a, b, {how})", (3, 5), (3, 5)),
            row(f"F.l1_loss(a, b, {how})", (3, 5), (3, 5)),
            row(f"F.nll_loss(a, b, c, ignore_index=1, {how})", (7, 5), index((7,), 5), WEIGHTS),
            row(f"F.cross_entropy(a, b, {how})", (7, 5), index((7,), 5)),
            row(f"F.cross_entropy(a, b, {how})", (2, 5, 3, 2), index((2, 3, 2), 5)),
            row(f"F.cross_entropy(a, b, c, label_smoothing=0.2, {how})", (3, 5), positive(3, 5), WEIGHTS),
            row(
                f"F.cross_entropy(a, b, c, ignore_index=1, label_smoothing=0.2, {how})",
                (7, 5),
                index((7,), 5),
                WEIGHTS,
            ),
        ]
    ),
    row("F.cross_entropy(a, b)", (5,), index((), 5)),
    row("F.cross_entropy(a, b)", (2, 5, 3), positive(2, 5, 3)),
    row("F.cross_entropy(a, b.byte())", (7, 5), index((7,), 5)),
    row("F.cross_entropy(a, b, reduction='sum')", (0, 5), index((0,), 5)),
    row("F.nll_loss(a, b)", (2, 5, 3), index((2, 3), 5)),
    row("F.nll_loss(a, b)", (5,), index((), 5)),
    row("F.mse_loss(a, b)", (), ()),
]
