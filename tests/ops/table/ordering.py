from tests.ops.rows import distinct, index, positive, row

ROWS = [
    *(
        row(f"a.{name}({dim})", (2, 3, 4))
        for name in ("cumsum", "cumprod", "cummax", "cummin")
        for dim in (1, -1)
    ),
    row("a.cumsum(0), a.cumprod(0), *a.cummax(0)", ()),
    row("a.cumsum(0), a.cumprod(1), *a.cummin(0)", (0, 3)),
    row("a.cumsum(0, dtype=t.float64), a.cumprod(1, dtype=t.float64)", (3, 4)),
    row("(a * (a > -0.5)).cumprod(1)", (4, 5)),
    row(
        "*a.sort(stable=True), *a.sort(dim=0, descending=True, stable=True)",
        (3, 2, 5),
        always_contiguous=True,
    ),
    row(
        "a.argsort(stable=True), a.argsort(dim=0, descending=True, stable=True)",
        (3, 5),
        always_contiguous=True,
    ),
    row("*a.sort(), *a.topk(1), *a.median(0), a.median(), *a.kthvalue(1), *a.mode()", ()),
    row("*a.sort(0), *a.sort(1), *a.topk(2), *a.median(1)", (0, 3)),
    row("*a.topk(2), *a.topk(3, 0, largest=False), *a.topk(0)", distinct(3, 5)),
    row("*a.median(1), *a.median(0, keepdim=True), a.median()", distinct(3, 4)),
    row("t.cat([a, a]).median()", distinct(5)),
    row("*a.kthvalue(2), *a.kthvalue(3, 0, True)", distinct(3, 5)),
    row("*a[:, b].mode(), *a.mode(0, True)", distinct(3, 3), index((7,), 3)),
    row(
        "a.quantile(0.3), a.quantile(a.new_tensor([0, 0.4, 1]), 1, True)",
        distinct(3, 5),
        always_contiguous=True,
    ),
    *(
        row(f"a.quantile(0.375, 1, interpolation={way!r})", distinct(3, 5))
        for way in ("lower", "higher", "nearest", "midpoint")
    ),
    row("t.unique(a.detach()[b], return_inverse=True, return_counts=True)", (4,), index((3, 4), 4)),
    row(
        "*t.unique(a.detach()[b], True, True, True, 0), a.detach().unique(dim=1)",
        (4, 2),
        index((7,), 4),
        always_contiguous=True,
    ),
    row("*t.unique(a.detach(), return_inverse=True, return_counts=True), b.detach().unique()", (0,), ()),
    row("t.unique_consecutive(a.detach()[b], True, True)", (2,), index((9,), 2)),
    row(
        "t.searchsorted(a.sort().values, b), t.searchsorted(a[0].sort().values, a, right=True)",
        (3, 6),
        (3, 4),
    ),
    row("t.searchsorted(a, 1, sorter=a.argsort(), out_int32=True)", (6,)),
    row("t.bucketize(a, b.sort().values), t.bucketize(b, b.sort().values, right=True)", (3, 4), (5,)),
    row("t.isin(a, a[0]), t.isin(a, 2, invert=True), t.isin(2, a), t.isin(a, a[:0])", (3, 4)),
    row("t.count_nonzero(a > 0), t.count_nonzero(a * (a > 0), 1)", (3, 4)),
    row("t.bincount(a), t.bincount(a, b.detach(), minlength=9)", index((12,), 5), (12,)),
    row("t.histc(a.detach(), 4), t.histc(a.detach(), 3, -1, 2)", (5, 7), floats_only=True),
    row(
        "*t.histogram(a.detach(), 4), *t.histogram(a.detach(), 2, range=(-1.0, 2.0))",
        (5, 7),
        floats_only=True,
    ),
    row(
        "t.histogram(a.detach(), b.detach().sort().values, weight=c.detach(), density=True)",
        (20,),
        distinct(4),
        positive(20),
    ),
]
