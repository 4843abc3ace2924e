from tests.ops.rows import mask, row

PAIRS = "eq ne lt le gt ge logical_and logical_or logical_xor bitwise_and bitwise_or bitwise_xor isclose"
SINGLES = "logical_not bitwise_not isnan isinf isfinite"
ROWS = [
    *(row(f"t.{name}(a, b)", (3, 4, 5), (4, 1)) for name in PAIRS.split()),
    *(row(f"t.{name}(a)", (3, 5)) for name in SINGLES.split()),
    row("a == 1, a < 0.5, 2 >= a, a > -0.5, a != 3", (3, 5)),
    row("t.maximum(a, b)", (3, 5), (5,)),
    row("t.minimum(a, b)", (3, 5), (3, 1)),
    row("t.maximum(a, a), t.minimum(a, a)", (3,)),
    row("t.where(a, b, c)", mask(3, 5), (3, 5), (5,)),
    row("t.where(a, b, 2), t.where(a, 0.5, b), t.where(a, 1, 0)", mask(3, 1), (3, 5)),
    row("a.masked_fill(b, 1)", (2, 3, 4, 5), mask(4, 5)),
    row("a.masked_fill(b, c)", (3, 5), mask(3, 5), ()),
    row("a.clamp(1, 3), a.clamp(min=1), a.clamp(max=2), a.clamp(3, 1)", (3, 7)),
    row("a.clamp(-0.5, 1.5), a.clamp(min=0.5)", (3, 7)),
    row("a.clamp(b, c)", (3, 7), (7,), (3, 1)),
    row("a.clamp(min=b), a.clamp(max=b)", (3, 7), (7,)),
]
