from tests.ops.rows import constant, positive, row

RUNNING = constant(positive(3)), constant(positive(3))
ROWS = [
    *(
        row(f"F.batch_norm(a, b, c, d, e, training={training})", shape, *RUNNING, (3,), (3,))
        for training in (True, False)
        for shape in [(7, 3), (4, 3, 5), (2, 3, 4, 5)]
    ),
    row("F.batch_norm(a, None, None, training=True)", (2, 3, 2, 3, 2), always_contiguous=True),
    row("F.batch_norm(a, b, c, training=True, momentum=0.3, eps=0.1), b, c", (6, 3), *RUNNING),
    row("F.batch_norm(a, None, None, training=True)", (1, 3, 4, 5)),
    row("F.batch_norm(a, None, None, b, training=True)", (6, 3), (3,)),
    row("F.batch_norm(a, b, c, d)", (1, 3), *RUNNING, (3,)),
    row("F.batch_norm(a, b, c, d, e, training=True), b, c", (0, 3), *RUNNING, (3,), (3,), floats_only=True),
    row("F.group_norm(a, 2, b, c)", (2, 4, 3, 5), (4,), (4,), always_contiguous=True),
    row("F.group_norm(a, 1, eps=0.1)", (3, 4), always_contiguous=True),
    row("F.instance_norm(a, b, c, d, e)", (2, 3, 4, 5), *RUNNING, (3,), (3,), always_contiguous=True),
    row("F.local_response_norm(a, 4, 0.5)", (2, 5, 3), floats_only=True),
]
