from tests.ops.rows import row

IMAGES = (2, 3, 4, 5)
ROWS = [
    *(
        row(f"a.{name}({arguments})", IMAGES)
        for name in ("sum", "mean", "amax", "amin", "var", "std", "any", "all")
        for arguments in ("", "1", "(0, -1), keepdim=True")
    ),
    *(
        row(f"a.{name}({arguments})", (3, 2, 3))
        for name in ("prod", "max", "min", "argmax", "argmin")
        for arguments in ("", "0", "-1, keepdim=True")
    ),
    *(row(f"a.{name}(), a.{name}(0)", ()) for name in ("sum", "mean", "prod", "amax", "argmax", "any")),
    *(row(f"a.{name}(), a.{name}(0), a.{name}(1)", (0, 3)) for name in ("sum", "prod", "any", "all")),
    row("a.any(()), a.all(()), a.sum(())", (3, 4)),
    row("a.max(0)", ()),
    row("a.max(1)", (0, 3)),
    row("a.mean(1), a.amax(1)", (0, 3)),
    row("a.argmax(keepdim=True), a.sum(dim=None, keepdim=True)", (3, 4)),
    row("a.sum(0, dtype=t.float64), a.mean(dtype=t.float64), a.prod(1, dtype=t.float64)", (3, 4)),
    row("a.var(1, unbiased=False), a.var(False), a.std(0, correction=2)", (4, 5)),
    row("t.max(a, b), t.min(a, b)", (3, 4), (4,)),
    row("(a * (a > 0)).prod(1)", (9, 2)),
    row("t.cat([a, a]).amax(0), t.cat([a, a]).min()", (3, 4)),
]
