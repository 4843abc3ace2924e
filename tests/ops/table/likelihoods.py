from tests.ops.rows import Input, constant, positive, row


def chances(*shape):
    return Input(shape, lambda generator, shape, _: generator.uniform(0.1, 0.9, size=shape))


def signs(*shape):
    return Input(shape, lambda generator, shape, _: generator.choice([-1, 1], size=shape), "int64")


SHAPE = (4, 5)
WEIGHTS = constant(positive(5))
ROWS = [
    # PyTorch adds 1e-12 to both probabilities in this loss's second derivative.
    row("F.binary_cross_entropy(a, b)", chances(*SHAPE), chances(*SHAPE), has_second_oracle=False),
    row(
        "F.binary_cross_entropy(a, b, c, reduction='sum')",
        chances(*SHAPE),
        constant(chances(*SHAPE)),
        WEIGHTS,
        has_second_oracle=False,
    ),
    row("F.binary_cross_entropy_with_logits(a, b)", SHAPE, chances(*SHAPE)),
    row(
        "F.binary_cross_entropy_with_logits(a, b, c, pos_weight=d, reduction='none')",
        SHAPE,
        chances(*SHAPE),
        constant(positive(4, 1)),
        WEIGHTS,
    ),
    row("F.multilabel_soft_margin_loss(a, b, c)", SHAPE, chances(*SHAPE), WEIGHTS),
    row("F.kl_div(a, b, reduction='batchmean')", SHAPE, chances(*SHAPE)),
    row("F.kl_div(a, b, reduction='none', log_target=True)", SHAPE, SHAPE),
    row("F.poisson_nll_loss(a, b, full=True)", SHAPE, constant(positive(*SHAPE)), floats_only=True),
    row(
        "F.poisson_nll_loss(a, b, False, reduction='none')",
        positive(*SHAPE),
        positive(*SHAPE),
        floats_only=True,
    ),
    row("F.gaussian_nll_loss(a, b, c, full=True)", SHAPE, SHAPE, positive(4), floats_only=True),
    row("F.smooth_l1_loss(a, b), F.smooth_l1_loss(a, b, reduction='none', beta=2)", SHAPE, SHAPE),
    row("F.huber_loss(a, b, 'sum', 1.5)", SHAPE, SHAPE),
    row(
        "F.mse_loss(a, b, weight=c), F.l1_loss(a, b, weight=c), F.huber_loss(a, b, weight=c)",
        SHAPE,
        SHAPE,
        constant(positive(*SHAPE)),
    ),
    row("F.margin_ranking_loss(a, b, c, 0.5)", (7,), (7,), signs(7), floats_only=True),
    row("F.hinge_embedding_loss(a, b, 2, reduction='none')", (7,), signs(7), floats_only=True),
    row("F.cosine_embedding_loss(a, b, c, -0.2)", (7, 3), (7, 3), signs(7), floats_only=True),
    row("F.triplet_margin_loss(a, b, c, 2, 3, swap=True)", SHAPE, SHAPE, SHAPE, floats_only=True),
    row("F.normalize(a), F.normalize(a, 1, 0)", SHAPE),
    row("F.cosine_similarity(a, b, -1)", (3, 1, 5), SHAPE),
    row("F.cosine_similarity(a, b)", (4, 1), SHAPE),
    row("F.pairwise_distance(a, b, keepdim=True)", SHAPE, (5,)),
    row("F.bilinear(a, b, c, d)", (2, 3), (2, 4), (5, 3, 4), (5,), floats_only=True),
    row(
        "F.triplet_margin_with_distance_loss(a, b, c, distance_function=t.mul)",
        SHAPE,
        SHAPE,
        SHAPE,
        floats_only=True,
    ),
]
