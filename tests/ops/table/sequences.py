from tests.ops.rows import anything, constant, index, mask, row

ATTEND = "F.scaled_dot_product_attention"
Q, K, V = (2, 3, 5, 4), (2, 3, 7, 4), (2, 3, 7, 6)
# PyTorch's result follows whichever of its several implementations it picks.
ATTENTION = [
    row(f"{ATTEND}(a, b, c).flatten()", Q, K, V),
    row(f"{ATTEND}(a, b, c, is_causal=True, scale=0.3).flatten()", Q, K, V),
    row(f"{ATTEND}(a, b, c, is_causal=True).flatten()", (7, 4), (5, 4), (5, 2)),
    row(f"{ATTEND}(a, b, c, d).flatten()", Q, K, V, mask(2, 1, 5, 7)),
    row(f"{ATTEND}(a, b, c, d).flatten()", Q, (2, 3, 1, 4), (2, 3, 1, 6), mask(5, 1)),
    row(f"{ATTEND}(a, b, c, d).flatten()", Q, K, V, constant(anything(5, 7))),
    row(f"{ATTEND}(a, b, c, d).flatten()", Q, K, V, (5, 7)),
    row(f"{ATTEND}(a, b, c).flatten()", Q, (1, 7, 4), (1, 7, 6)),
    row(f"{ATTEND}(a, b, c, enable_gqa=True).flatten()", (2, 4, 5, 4), (2, 2, 7, 4), (2, 2, 7, 3)),
    row(f"{ATTEND}(a, b, c).flatten()", (0, 3, 5, 4), (0, 3, 7, 4), (0, 3, 7, 6), floats_only=True),
]
ROWS = [
    *ATTENTION,
    # An expanded input has constant rows, where a small eps magnifies both libraries' rounding.
    row("F.layer_norm(a, (7,), b, c, 0.1)", (2, 3, 7), (7,), (7,)),
    row("F.layer_norm(a, (3, 7), eps=0.1)", (2, 3, 7)),
    row("F.layer_norm(a, (7,), b)", (0, 7), (7,)),
    row("F.rms_norm(a, (7,), b)", (2, 3, 7), (7,), always_contiguous=True),
    row("F.rms_norm(a, (3, 7), eps=0.1)", (3, 7), always_contiguous=True),
    row("F.gelu(a)", (3, 11)),
    row("F.gelu(a, approximate='tanh')", (3, 11)),
    row("F.embedding(b, a)", (6, 5), index((3, 4), 6)),
    row("F.embedding(b, a)", (6, 5), index((), 6)),
    row("F.conv_transpose2d(a, b, c, 2, 1, 1)", (2, 3, 4, 5), (3, 2, 3, 3), (2,), floats_only=True),
    row(
        "F.conv_transpose2d(a, b, None, (1, 3), (0, 2), (1, 2), 2, 2)",
        (2, 4, 3, 4),
        (4, 3, 2, 3),
        floats_only=True,
    ),
    row("F.conv_transpose2d(a, b, stride=2, groups=3)", (3, 4, 4), (3, 1, 4, 4), floats_only=True),
]
