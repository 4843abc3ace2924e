from tests.ops.rows import row

EQUATIONS = {
    "ij,jk->ik": [(3, 4), (4, 2)],
    "bhqd,bhkd->bhqk": [(2, 2, 3, 4), (2, 2, 5, 4)],
    "...ij,...jk": [(2, 1, 3, 4), (3, 4, 2)],
    "i,j->ji": [(3,), (4,)],
    "i,i": [(5,), (1,)],
    "bn,anm,bm->ba": [(2, 3), (2, 3, 4), (2, 4)],
    "iji->j": [(3, 2, 3)],
    "ii->i": [(3, 3)],
    "b...A, -> A": [(2, 3, 4), ()],
    "ij,jk": [(2, 0), (0, 3)],
}
ROWS = [
    *(
        row(f"t.einsum({equation!r}, {', '.join('abc'[: len(shapes)])}).contiguous()", *shapes)
        for equation, shapes in EQUATIONS.items()
    ),
    row("t.outer(a, b)", (3,), (4,)),
    row("t.inner(a, b), t.inner(a[0, 0], b)", (2, 3), (4, 3)),
    row("t.addmm(a, b, c), t.addmm(a, b, c, beta=0, alpha=2)", (4,), (3, 5), (5, 4)),
    row("t.addmv(a, b, c, beta=2)", (3,), (3, 5), (5,)),
    row("t.baddbmm(a, b, c, beta=2, alpha=3)", (3, 1), (2, 3, 5), (2, 5, 4)),
    row(
        "t.tensordot(a, b), t.tensordot(a, b, ([2, 0], [1, 2])), t.tensordot(a[0], b[0], 0)",
        (2, 3, 4),
        (3, 4, 2),
    ),
    row("t.kron(a.contiguous(), b)", (2, 3), (4,)),
    row("t.cross(a, b, dim=-1)", (4, 3), (1, 3)),
    row("*(t.cdist(a.detach(), b.detach(), p) for p in (0, 1, 2, 3, t.inf)),", (2, 4, 3), (5, 3)),
    row("t.cdist(a, b, compute_mode='use_mm_for_euclid_dist')", (4, 3), (5, 3)),
]
