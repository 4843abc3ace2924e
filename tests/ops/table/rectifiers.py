from tests.ops.rows import row

SHAPE = (3, 13)
ROWS = [
    *(row(f"F.{name}(a * 2)", SHAPE) for name in ("selu", "silu", "mish", "relu6", "hardswish")),
    *(row(f"F.{name}(a)", SHAPE) for name in ("logsigmoid", "softsign", "tanhshrink")),
    row("F.elu(a), F.elu(a, 0.3)", SHAPE),
    row("F.hardsigmoid(a * 2)", SHAPE, has_second_oracle=False),
    row("F.celu(a, 0.5), F.celu(a, 4)", SHAPE),  # powers of two: PyTorch's gradient rounds alpha to float32
    row("F.softplus(a), F.softplus(a, 2, 3)", SHAPE),
    row("F.hardtanh(a, 0.5, 2.5)", SHAPE),
    row("F.hardshrink(a, 1), F.softshrink(a, 1)", SHAPE),
    row("F.threshold(a, 1, 3)", SHAPE, always_contiguous=True),
    row("F.silu(a * 1, inplace=True), F.elu(a * 1, inplace=True)", SHAPE),
    row("F.prelu(a, b)", (2, 3, 4), (3,)),
    row("F.prelu(a, b)", (5,), (1,)),
    row("F.glu(a, 0)", (4, 5)),
    row("F.softmin(a, 1)", (3, 5)),
]
