from tests.ops.rows import distinct, row

ROWS = [
    *(
        row(f"a.norm({p}), t.norm(a, {p}, 1, True)", (3, 4))
        for p in ("'fro'", 1, 3, 0.5, 0, -1, "t.inf", "-t.inf")
    ),
    row("a.norm(dim=(0, 2), dtype=t.float64)", (2, 3, 4)),
    row("t.dist(a, b), t.dist(a, b, 1)", (3, 4), (4,)),
    row("a.logsumexp(1), t.logsumexp(a, (0, -1), keepdim=True)", (2, 3, 4)),
    row("a.logsumexp(0).exp(), a.norm(), b.logsumexp(0), b.norm()", (0, 3), ()),
    row("a.nansum(), a.nansum(1, True)", (3, 4)),
    row("a.nanmean(), a.nanmean(0, True)", (3, 4)),
    row("*t.var_mean(a), *t.std_mean(a, 1, keepdim=True, correction=0), *t.std_mean(a, False)", (3, 4)),
    row("*a.aminmax(), *a.aminmax(dim=1, keepdim=True)", (3, 4)),
    row("a.cov(), t.cov(a[0], correction=0)", (3, 6)),
    row("a.corrcoef().tril(-1)", distinct(3, 6)),
    row("a.diff(), a.diff(2, 0), a.diff(0), a.diff(9)", (3, 5)),
    row("a.diff(prepend=b, append=b)", (3, 5), (3, 1)),
    row("a.renorm(2, 0, 2.5), t.renorm(a, 1, -1, 3)", (3, 4)),
    row(
        "t.trapezoid(a), t.trapezoid(a, dx=2, dim=0), t.trapezoid(a, b), t.trapezoid(a, c, dim=0)",
        (3, 4),
        (4,),
        (3, 4),
    ),
]
