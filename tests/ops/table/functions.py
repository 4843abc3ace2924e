from tests.ops.rows import between, nonzero, positive, row

ROWS = [
    *(row(f"t.{name}(a)", (3, 5)) for name in ("atan", "sinh", "cosh", "asinh", "exp2", "erfc")),
    *(row(f"t.{name}(a)", between(-0.9, 0.9, 3, 5)) for name in ("tan", "asin", "acos", "atanh", "erfinv")),
    *(row(f"t.{name}(a)", positive(3, 5)) for name in ("log2", "log10")),
    row("t.acosh(a)", between(1.5, 4, 3, 5)),
    # PyTorch's own derivatives of these have only nine digits at small arguments; see test_numbers.py.
    *(row(f"t.{name}(a)", between(60, 90, 3, 5)) for name in ("lgamma", "digamma")),
    *(row(f"t.{name}(a, b)", (3, 5), nonzero(5)) for name in ("atan2", "hypot", "logaddexp")),
    row("t.xlogy(a, b), t.xlogy(2, b), t.xlogy(a, 2)", (3, 5), positive(5)),
    row("t.logit(a), t.logit(a, 0.25)", between(0.05, 0.95, 3, 5)),
    row("t.deg2rad(a), t.rad2deg(a)", (3, 5)),
    row("t.frac(a)", (3, 5)),
    row("t.round(a, decimals=1), t.round(a * 8, decimals=-1)", (3, 5)),
    row("t.addcmul(a, b, c, value=2)", (3, 5), (5,), (3, 1)),
    row("t.addcdiv(a, b, c, value=0.5)", (3, 5), (5,), nonzero(3, 1)),
    row("t.clamp_min(a, 1), t.clamp_max(a, 1), t.clip(a, 0, 2)", (3, 5)),
    row("t.heaviside(a.detach() * (a > 1), b.detach())", (3, 5), (5,)),
    row("t.nan_to_num(a), t.isposinf(a), t.isneginf(a)", (3, 5)),
    row(
        "t.bitwise_left_shift(a, b), t.bitwise_right_shift(a, b), a << 2, a >> 70, 1 << b",
        (3, 5),
        positive(5),
    ),
    row("t.max(a, other=b), a.min(other=b)", (3, 5), (5,)),
]
