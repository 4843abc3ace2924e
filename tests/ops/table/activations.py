from tests.ops.rows import row

ROWS = [
    *(row(f"t.{name}(a)", (2, 3, 2, 5)) for name in ("relu", "sigmoid", "tanh")),
    row("F.relu(a * 1, inplace=True)", (2, 3, 2, 5)),
    row("F.leaky_relu(a), F.leaky_relu(a, 0.3)", (3, 7)),
    row("F.leaky_relu(a * 1, 0.2, inplace=True)", (3, 7)),
    row("F.dropout(a, 0.5, training=False) * 1", (3, 7)),
    *(
        row(f"F.{name}(a, {dim})", shape, floats_only=True)
        for name in ("softmax", "log_softmax")
        for shape, dim in [((3, 19), -1), ((2, 5, 3, 4), 1), ((5, 3), 0), ((), 0), ((0, 3), 1), ((3, 0), 1)]
    ),
    row("t.softmax(a, 1, dtype=t.float64)", (3, 5)),
    row("F.relu_(a * 1), F.sigmoid(a), F.tanh(a)", (3, 7)),
    row("F.leaky_relu_(a * 1, 0.2)", (3, 7)),
]
