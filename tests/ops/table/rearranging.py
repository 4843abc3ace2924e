from tests.ops.rows import index, mask, row

ROWS = [
    row("a.flip(0, -1), t.flip(a, dims=[1]), a.flip(())", (2, 3, 4), always_contiguous=True),
    row("a.fliplr(), a.flipud(), reversed(a)", (3, 4), always_contiguous=True),
    row("*(a.rot90(k).contiguous() for k in range(-1, 3)), a.rot90(1, (2, 0)).contiguous()", (2, 3, 4)),
    row("a.roll(2), a.roll(-1, 0), a.roll((7, 1), (2, 0))", (2, 3, 4)),
    row("a.roll(1, 0), a.flip(0), a.tril(), a.diagonal(), a.repeat_interleave(2, 1), a.tile(2)", (0, 3)),
    row("a.tile(2), t.tile(a, (2, 1, 3))", (2, 3)),
    row(
        "a.repeat_interleave(2), a.repeat_interleave(3, -2), a.repeat_interleave(b, 1)",
        (2, 4),
        index((4,), 3),
    ),
    row("t.repeat_interleave(a), b.repeat_interleave(2), b.flip(0), b.roll(1)", index((5,), 3), ()),
    row("a.masked_select(b)", (3, 4), mask(2, 1, 4)),
    row("a.unfold(1, 3, 2), a.unfold(-1, 2, 1), a.unfold(0, 1, 5)", (2, 7, 3)),
    row("*t.meshgrid(a, b, indexing='ij'), *t.meshgrid([a, b, c], indexing='xy')", (3,), (2,), ()),
    row("*t.broadcast_tensors(a, b), t.cartesian_prod(a[:, 0], b)", (3, 1), (2,)),
    row("*a.tensor_split(3, 1), *a.tensor_split([1, 5]), *a.tensor_split(4)", (3, 5)),
    row("a.swapaxes(0, -1), a.select(1, -2), a.ravel(), *a.split(split_size=2, dim=1)", (2, 3, 4)),
    row("t.hstack([a, a]), t.vstack([a, b]), t.dstack([a, a]), t.column_stack([a.T, b])", (2, 3), (3,)),
    row("t.hstack([a, b]), t.atleast_1d(b), *t.atleast_2d(a, b), *t.atleast_3d([a, b])", (3,), ()),
    row("a.diagonal(), a.diagonal(1, -1, 0), a.diagonal(-2, 1, 2), a.diagonal(9)", (2, 3, 4)),
    row("a.diag(), a.diag(1), b.diag(), b.diag(-1), a.trace()", (3, 4), (3,)),
    row("a.diag_embed(), a.diag_embed(1, 2, 0)", (2, 3)),
    row("a.tril(), a.tril(-1), a.triu(), a.triu(2)", (2, 3, 4), always_contiguous=True),
    row("t.block_diag(a, b, a)", (2, 3), (2,)),
    row("t.stack(t.where(a > 0)), t.argwhere(a > 0).contiguous()", (3, 4)),
    row("a.take(b)", (3, 4), index((2, 3), 12, -12), always_contiguous=True),
    row("a.take_along_dim(b, 1), a.contiguous().take_along_dim(b.abs())", (3, 4), index((1, 5), 4, -4)),
    row("a.index_fill(1, b, 1), a.index_fill(0, b.abs() % 3, c)", (3, 4), index((4,), 3, -3), ()),
    row("a.index_copy(1, t.tensor([3, 0], device=a.device), b)", (3, 4), (3, 2)),
    row("a.index_put((b,), c, accumulate=True)", (3, 4), index((5,), 3), (4,)),
    row("a.masked_scatter(b, c)", (3, 4), mask(4), (2, 7)),
    row("*a.hsplit(2), *t.vsplit(a, [1]), *a[0].hsplit([1, 3])", (3, 4)),
    row("t.combinations(a), t.combinations(a, 3, True), t.combinations(a[:1], 1)", (4,)),
    row("t.stack(t.unravel_index(a, (3, 2, 4)))", index((2, 5), 24)),
    row(
        "t.as_strided(a.contiguous(), (3, 2), (2, 1)), a.contiguous()[1:].as_strided((2, 2), (1, 5), 5)",
        (3, 4),
    ),
    *(
        row(
            f"t.scatter_reduce(a, 1, b, c, '{how}'), a.scatter_reduce(1, b, c, '{how}', include_self=False)",
            (3, 4),
            index((3, 5), 4),
            (3, 5),
        )
        for how in ("sum", "prod", "mean", "amax", "amin")
    ),
]
