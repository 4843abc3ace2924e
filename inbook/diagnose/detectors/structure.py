"""Faults in the form of the graph: what it can express, and what depends on what."""

from collections.abc import Iterator

from inbook.core.op import Kind
from inbook.diagnose.detectors.common import called, following, inputs_of, listed, producer, severity
from inbook.diagnose.evidence import SEQUENCE_LAYERS, Evidence, Study, Traced
from inbook.diagnose.record import Finding

_AFFINE = {
    "add",
    "sub",
    "neg",
    "copy",
    "cat",
    "dropout",
    "batch_norm",
    "avg_pool2d",
    "mean",
    "sum",
    "copy_",
    "upsample_nearest2d",
}


_USES_OF_A_TABLE = {"softmax", "log_softmax", "cross_entropy", "diagonal", "sort", "amin", "amax", "index"}


def _is_layer(vertex: Traced, vertices: list[Traced]) -> bool:
    weights = [each for each in inputs_of(vertex, vertices)[:2] if each.parameter]
    return vertex.family is Kind.PRODUCT and vertex.parameter is None and len(weights) == 1


def _width(vertex: Traced, layer: Traced) -> int:
    return vertex.shape[1 if layer.name.startswith("conv") else -1] if vertex.shape else 1


def _linear_chain(vertices: list[Traced]) -> tuple[list[int], bool]:
    """The longest run of layers with nothing but affine ops between, and whether it is the whole model."""
    chains: dict[int, list[int]] = {}
    bent: set[int] = set()  # a nonlinearity has had a share in these since the last layer
    layers = [index for index, vertex in enumerate(vertices) if _is_layer(vertex, vertices)]
    for index, vertex in enumerate(vertices):
        arriving = [chains[edge.vertex] for edge in vertex.inputs if edge.vertex in chains]
        varying = [each for each in inputs_of(vertex, vertices) if each.has_data and each.is_learned]
        is_scaling = vertex.name in ("mul", "div") and len(varying) == 1
        is_scaling |= vertex.name == "leaky_relu" and vertices[vertex.inputs[-1].vertex].label == "1"
        if index in layers:
            chains[index] = [*max(arriving, key=len, default=[]), index]
            continue
        is_affine = vertex.family is Kind.VIEW or vertex.name in _AFFINE or is_scaling
        if any(edge.vertex in bent for edge in vertex.inputs) or (arriving and not is_affine):
            bent.add(index)
        elif arriving:
            chains[index] = max(arriving, key=len)
    longest = max(chains.values(), key=len, default=[])
    return longest, len(longest) == len(layers)


def no_nonlinearity(evidence: Evidence) -> Iterator[Finding]:
    for study in evidence.structures():
        vertices = study.vertices
        chain, is_whole = _linear_chain(vertices)
        layers = [vertices[index] for index in chain]
        weights = [next(x for x in inputs_of(each, vertices) if x.parameter) for each in layers]
        distinct = dict.fromkeys(
            each.parameter.layer for each in weights if each.is_tracked and each.parameter
        )
        if len(distinct) < (2 if is_whole else 3):
            continue
        entering = next(each for each in inputs_of(layers[0], vertices) if not each.parameter)
        widths = [_width(entering, layers[0]), *(_width(each, each) for each in layers)]
        # A narrow middle limits the map's rank, which one layer could not do.
        is_bottleneck = min(widths[1:-1]) < min(widths[0], widths[-1])
        if is_bottleneck and len(layers) < 3:
            continue
        # fastText averages embeddings first, and a mixer's layers act along different axes.
        is_known = (entering.name == "mean" and entering.is_learned) or any(
            each.name in ("transpose", "permute") and each.has_data for each in vertices[chain[0] : chain[-1]]
        )
        yield Finding(
            "no-nonlinearity",
            f"Only affine ops lie between {listed(distinct)}, so together they can do no more than one "
            "linear layer.",
            "Put a nonlinearity, such as ReLU, between them, and use its result.",
            severity(is_whole and not is_known and (len(layers) > 3 or not is_bottleneck)),
            layers[1].site.place,
            list(distinct)[1],
            node=(study.number, chain[1]),
        )
        return


def _stretches_both(first: tuple[int, ...], second: tuple[int, ...]) -> bool:
    """As (N, 1) against (N,), or (N, 1, K) against (N, K)."""
    return len(first) == len(second) + 1 > 1 and first[0] == second[0] > 1 and first[1] == 1


def _is_pairwise(study: Study, index: int, column: int, row: int) -> bool:
    vertices = study.vertices
    if producer(vertices, column) == producer(vertices, row) or not all(
        vertices[each].has_data for each in (column, row)
    ):
        return True
    is_made_a_column = vertices[column].name in ("view", "slice") and len(
        inputs_of(vertices[column], vertices)[0].shape
    ) < len(vertices[column].shape)
    if (
        is_made_a_column
        and vertices[column].is_tracked == vertices[row].is_tracked
        and vertices[column].is_learned == vertices[row].is_learned
    ):
        return True
    later = (vertices[each] for each in following(vertices, index))
    if any(each.family is Kind.PRODUCT or each.name in _USES_OF_A_TABLE for each in later):
        return True
    first, second = (vertices[producer(vertices, each)] for each in (column, row))
    if first.is_tracked and second.is_tracked and first.site.layer and first.site[1:] == second.site[1:]:
        return True  # one layer's scores for two batches
    # Squared distances add such a table to a product of the batch with itself.
    size = vertices[column].shape[0]
    return any(
        each.family is Kind.PRODUCT
        and each.shape == (size, size)
        and not any(x.parameter for x in inputs_of(each, vertices))
        for each in vertices
    )


def accidental_broadcast(evidence: Evidence) -> Iterator[Finding]:
    fix = "Give both the same shape, with squeeze(-1) on one or unsqueeze(-1) on the other."
    for study in evidence.structures():
        vertices = study.vertices
        for index, vertex in enumerate(vertices):
            if vertex.name not in ("add", "sub", "mul", "div") or len(vertex.inputs) != 2:
                continue
            column, row = sorted(
                (edge.vertex for edge in vertex.inputs), key=lambda each: -len(vertices[each].shape)
            )
            shapes = vertices[column].shape, vertices[row].shape
            in_loss = any(
                {loss.input, loss.target} == {column, row}
                and loss.input_shape != loss.target_shape
                and len(set(vertex.shape[:2])) == 1
                and vertex.shape not in shapes
                for loss in study.losses
            )
            if in_loss or (_stretches_both(*shapes) and not _is_pairwise(study, index, column, row)):
                yield Finding(
                    "accidental-broadcast",
                    f"{called(vertex)} broadcasts {shapes[0]} against {shapes[1]} into {vertex.shape}, "
                    "which sets every example against every other.",
                    fix,
                    place=vertex.site.called,
                    node=(study.number, index),
                )
                return


def batch_mixing(evidence: Evidence) -> Iterator[Finding]:
    for study in evidence.studies:
        if study.mixing and study.graph:
            vertex = study.vertices[study.mixing.vertex]
            if vertex.name == "view" and vertex.site.kind not in SEQUENCE_LAYERS:
                before = inputs_of(vertex, study.vertices)[0].shape
                how, place = (
                    f"It turns {before} into {vertex.shape} without moving any element",
                    vertex.site.place,
                )
                fix = "To reorder dimensions use permute() or transpose(), not view() or reshape()."
            elif vertex.name in ("softmax", "log_softmax", "sum"):
                how, place = "It normalises across the batch", vertex.site.setting
                fix = "Take the softmax over the classes or the keys: usually dim=-1."
            else:
                how, place = "It takes the batch for the sequence", vertex.site.setting
                fix = "Make batch_first agree with the input: True for (batch, time, features)."
            yield Finding(
                "batch-mixing",
                f"Changing one example of the input {study.mixing.shape} changes the outputs of others. "
                f"They first meet at {called(vertex)}. {how}.",
                fix,
                severity(study.mixing.is_certain),
                place,
                vertex.site.layer,
                node=(study.number, study.mixing.vertex),
            )
            return


def future_leak(evidence: Evidence) -> Iterator[Finding]:
    for study in evidence.studies:
        if study.leak and study.graph:
            vertex = study.vertices[study.leak.vertex]
            if vertex.site.kind in SEQUENCE_LAYERS[:3]:
                fix, place = (
                    "A next-token model can't be bidirectional, nor read its sequence backwards.",
                    vertex.site.setting,
                )
            elif vertex.name.startswith("conv"):
                fix, place = "Pad on the left only, so that no window reaches ahead.", vertex.site.setting
            else:
                fix, place = (
                    "Mask the later positions: is_causal=True, or -inf above the diagonal of the scores.",
                    vertex.site.called,
                )
            yield Finding(
                "future-leak",
                "The targets are the inputs moved on by one place, and changing the last input changes the "
                f"prediction of it. The answer gets through at {called(vertex)}.",
                fix,
                place=place,
                layer=vertex.site.layer,
                node=(study.number, study.leak.vertex),
            )
            return
