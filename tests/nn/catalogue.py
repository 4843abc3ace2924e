"""At least one case for each layer: how to build it, and what to call it on.

An input is a shape, for random numbers that take a gradient, or an expression in the framework `T`.
"""

from typing import NamedTuple


class Case(NamedTuple):
    source: str
    inputs: tuple

    def __str__(self):
        return self.source

    @property
    def name(self):
        return self.source.partition("(")[0].partition(".")[0]

    def given(self, settings):
        """The same case with more keyword arguments."""
        return self._replace(source=f"{self.source[:-1]}, {settings})".replace("(, ", "("))

    def build(self, T):
        return eval(f"nn.{self.source}", {"T": T, "nn": T.nn})

    def draw(self, T):
        return [
            eval(each, {"T": T}) if isinstance(each, str) else T.randn(each, requires_grad=True).clone()
            for each in self.inputs
        ]


def on(*inputs):
    """The cases for several layers that take the same inputs."""
    return lambda *sources: [Case(source, inputs) for source in sources]


ROWS, SIGNALS, IMAGES, VOLUMES = (4, 6), (2, 4, 9), (2, 4, 7, 6), (2, 4, 4, 5, 3)
CHANCES, CLASSES = "T.rand(4, 6, requires_grad=True)", "T.tensor([0, 3, 2, 5])"
SIGNS, WORDS = "T.tensor([1, -1, -1, 1])", "T.tensor([[1, 4, 1], [0, 2, 4]])"
SPATIAL = {1: SIGNALS, 2: IMAGES, 3: VOLUMES}

OVERWRITING = ("ReLU", "ReLU6", "LeakyReLU", "ELU", "CELU", "SELU", "SiLU", "Mish")
OVERWRITING += ("Hardtanh", "Hardsigmoid", "Hardswish")
ACTIVATIONS = [
    *on("T.randn(4, 6, requires_grad=True) * 4")(
        *(f"{name}({settings})" for name in OVERWRITING for settings in ("", "inplace=True")),
        *("Sigmoid()", "Tanh()", "LogSigmoid()", "Softsign()", "Softplus()", "GELU()", "GLU()", "PReLU()"),
        *("Tanhshrink()", "Hardshrink()", "Softshrink()"),
        *("LeakyReLU(0.2)", "ELU(0.3)", "CELU(2.5)", "Hardtanh(-2, 0.5)", "Softplus(2, 3)", "GELU('tanh')"),
        *("Hardshrink(2)", "Softshrink(2)", "Threshold(1, -3)", "Threshold(0.5, 2, True)", "GLU(0)"),
        *("Softmax(0)", "LogSoftmax(dim=-1)", "Softmin(1)"),
    ),
    *on(IMAGES)("PReLU(4, 0.1)", "Softmax2d()"),
]

DENSE = [
    *on(SIGNALS)(
        *("Identity(3, anything=4)", "Flatten()", "Flatten(0, 1)", "Unflatten(1, (2, -1))"),
        *("Unflatten(-1, [3, 3])", "Linear(9, 3)", "Linear(9, 17, bias=False)"),
        *("LazyLinear(3)", "LazyLinear(3, False)"),
        *("Sequential(nn.Linear(9, 3), nn.Tanh())", "DataParallel(nn.Linear(9, 3))"),
    ),
    *on((2, 3, 4), (2, 3, 5))("Bilinear(4, 5, 2)", "Bilinear(4, 5, 1, False)"),
    *on(ROWS, ROWS)("CosineSimilarity()", "CosineSimilarity(0, 1e-3)"),
    *on(ROWS, ROWS)("PairwiseDistance()", "PairwiseDistance(1, 0.1, True)"),
    *on(WORDS)(
        *("Embedding(5, 3)", "Embedding(5, 3, -1)", "Embedding(5, 3, max_norm=1, norm_type=1)"),
        "Embedding.from_pretrained(T.randn(5, 3), False, 1)",
        *("EmbeddingBag(5, 3)", "EmbeddingBag(5, 3, 1.5, mode='max')", "EmbeddingBag(5, 3, padding_idx=4)"),
        "EmbeddingBag.from_pretrained(T.randn(5, 3), mode='sum')",
    ),
    *on(f"{WORDS}.flatten()", "T.tensor([0, 2, 2, 6])", (6,))(
        "EmbeddingBag(5, 3, mode='sum')", "EmbeddingBag(5, 3, mode='sum', include_last_offset=True)"
    ),
]

WINDOWS = [
    *(
        case
        for n, shape in SPATIAL.items()
        for case in on(shape)(
            *(
                f"Conv{n}d(4, 5, 3)",
                f"Conv{n}d(4, 6, 2, 2, 1, 2, 2, False)",
                f"LazyConv{n}d(6, 2, 2, 1, 2, 2)",
            ),
            *(f"Conv{n}d(4, 4, 3, padding='same', groups=4)", f"Conv{n}d(4, 2, 2, padding='valid')"),
            *(f"Conv{n}d(4, 2, 3, 2, 1, padding_mode={mode!r})" for mode in ("reflect", "replicate")),
            f"Conv{n}d(4, 2, 2, padding='same', padding_mode='circular')",
            *(f"MaxPool{n}d(2)", f"MaxPool{n}d(3, 2, 1, 2, True, True)"),
            *(f"AvgPool{n}d(2)", f"AvgPool{n}d(3, 2, 1, True, False)", f"AdaptiveAvgPool{n}d(3)"),
            *(f"{name}Pad{n}d(2)" for name in ("Zero", "Reflection", "Replication", "Circular")),
            f"ConstantPad{n}d({(1, 2, -1, 0, 2, 1)[: 2 * n]}, 3.5)",
        )
    ),
    *(
        case
        for n in (1, 2)
        for case in on(SPATIAL[n])(
            *(f"ConvTranspose{n}d(4, 3, 4, 2, 1)", f"ConvTranspose{n}d(4, 6, 3, 3, 2, 1, 2, False, 2)"),
            f"LazyConvTranspose{n}d(6, 3, 2, 1, 1, 2, dilation=2)",
            *(f"AdaptiveMaxPool{n}d(1)", f"AdaptiveMaxPool{n}d(4, True)"),
        )
    ),
    *on(IMAGES, "[14, 11]")("ConvTranspose2d(4, 2, 3, 2, 1)"),
    *on(IMAGES)(
        "Conv2d(4, 6, (3, 2), (2, 1), (1, 0), (1, 2), groups=2, bias=False)",
        *("MaxPool2d((3, 2), 2, 1, 2, ceil_mode=True)", "AvgPool2d((2, 3), divisor_override=2)"),
        *("AdaptiveAvgPool2d(1)", "AdaptiveAvgPool2d((None, 4))", "AdaptiveMaxPool2d((3, None))"),
        *("PixelShuffle(2)", "Unfold(2)", "Unfold((3, 2), 2, 1, (1, 2))"),
        *("Upsample(scale_factor=2)", "Upsample((3, 9), mode='bicubic', align_corners=True)"),
        "Upsample(None, (1.5, 0.7), 'bilinear', recompute_scale_factor=True)",
        *("UpsamplingNearest2d(9)", "UpsamplingBilinear2d(scale_factor=2)"),
    ),
    *on(VOLUMES)("AvgPool3d((2, 3, 1), divisor_override=5)", "Upsample(scale_factor=2, mode='trilinear')"),
    *on((2, 3, 4, 6))("PixelUnshuffle(2)"),
    *on((2, 8, 12))("Fold((4, 5), 2)", "Fold((5, 4), (1, 2), 2, (0, 1), (2, 1))"),
    *on((1, 2), "T.tensor([[1, 2]])")("MaxUnpool1d(2)"),
    *on((2, 1, 2), "T.tensor([[[1, 7]], [[0, 3]]])", "(2, 5)")("MaxUnpool2d(2)"),
]

NORMS = [
    *(
        case
        for n, shape in SPATIAL.items()
        for case in on(shape)(
            *(f"BatchNorm{n}d(4)", f"BatchNorm{n}d(4, 1e-2, None, bias=False)"),
            f"BatchNorm{n}d(4, affine=False, track_running_stats=False)",
            *(f"LazyBatchNorm{n}d()", f"LazyBatchNorm{n}d(0.1, 0.5, False)"),
            *(f"InstanceNorm{n}d(4)", f"InstanceNorm{n}d(4, 0.1, 0.3, True, True)"),
            *(f"Dropout{n}d()", f"Dropout{n}d(0.2, True)"),
        )
    ),
    *on(ROWS)("BatchNorm1d(6)", "Dropout(0.0)", "Dropout(1.0)", "Dropout(0.3, inplace=True).eval()"),
    *on(SIGNALS)(
        *("LayerNorm(9)", "LayerNorm([4, 9], 0.1, bias=False)", "LayerNorm(9, elementwise_affine=False)"),
        *(
            "RMSNorm(9)",
            "RMSNorm((4, 9), 0.1, False)",
            "LocalResponseNorm(2)",
            "LocalResponseNorm(3, 1, 2, 3)",
        ),
        *("GroupNorm(2, 4)", "GroupNorm(4, 4, 0.1, False)", "GroupNorm(1, 4, bias=False)"),
    ),
]

SEQUENCES = [
    *on(SIGNALS)(
        *("RNN(9, 3, 2, 'relu', False, True, 0, True)", "RNN(9, 3)", "LSTM(9, 3)", "GRU(9, 3)"),
        *("LSTM(9, 3, 2, False, True, 0, True, 2)", "GRU(9, 3, 2, False, True, 0, True)"),
    ),
    *on(ROWS)("RNNCell(6, 3, False, 'relu')", "LSTMCell(6, 3)", "GRUCell(6, 3)"),
    *on((3, 2, 4), (5, 2, 4), (5, 2, 4))("MultiheadAttention(4, 2)"),
    *on((3, 2, 4))(
        "TransformerEncoderLayer(4, 2, 6, 0.0)",
        "TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 6, 0.0), 2, enable_nested_tensor=False)",
    ),
    *on((3, 2, 4), (3, 2, 4))(
        "TransformerDecoderLayer(4, 2, 6, 0.0)",
        "TransformerDecoder(nn.TransformerDecoderLayer(4, 2, 6, 0.0), 2)",
        "Transformer(4, 2, 1, 1, 6, 0.0, batch_first=True)",
    ),
]


def losses(*inputs):
    """Each loss, with each reduction."""
    return lambda *sources: [
        case.given(f"reduction={how!r}") for case in on(*inputs)(*sources) for how in ("mean", "sum", "none")
    ]


LOSSES = [
    *losses(ROWS, ROWS)("MSELoss()", "L1Loss()", "SmoothL1Loss(beta=0.5)", "HuberLoss(delta=2)"),
    *losses(ROWS, CLASSES)(
        "NLLLoss(T.rand(6), ignore_index=2)", "CrossEntropyLoss(T.rand(6), None, 2, label_smoothing=0.1)"
    ),
    *losses(CHANCES, CHANCES)("BCELoss(T.rand(6))", "PoissonNLLLoss(False, eps=0.1)"),
    *losses(ROWS, CHANCES)(
        "BCEWithLogitsLoss(T.rand(4, 1), pos_weight=T.rand(6))", "MultiLabelSoftMarginLoss(T.rand(6))"
    ),
    *on(ROWS, CHANCES)("KLDivLoss(reduction='batchmean')", "KLDivLoss(None, None, 'none', True)"),
    *on(ROWS, "T.randint(5, (4, 6)).float()")("PoissonNLLLoss(full=True)"),
    *losses(ROWS, ROWS, CHANCES)("GaussianNLLLoss(full=True, eps=0.3)"),
    *losses((4,), (4,), SIGNS)("MarginRankingLoss(0.5)"),
    *losses((4,), SIGNS)("HingeEmbeddingLoss(2)"),
    *losses(ROWS, ROWS, SIGNS)("CosineEmbeddingLoss(-0.3)"),
    *losses(ROWS, ROWS, ROWS)(
        "TripletMarginLoss(2, 1, 0.1, True)",
        "TripletMarginWithDistanceLoss()",
        "TripletMarginWithDistanceLoss(distance_function=nn.CosineSimilarity(), margin=2, swap=True)",
    ),
]

CASES = [*ACTIVATIONS, *DENSE, *WINDOWS, *NORMS, *SEQUENCES, *LOSSES]
