"""Describes each family's failure as a `Clash`. A mend is kept only if the shapes line up after it."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from inbook.core import lineups
from inbook.core.clash import Clash, Lineup, Mend, Setting
from inbook.core.layout import Shape
from inbook.core.lineups import ANY_DIMS, Dim, Form, Label, Shapes
from inbook.core.rearrangements import (
    Change,
    Changes,
    flattened,
    last_to_first,
    last_to_second,
    second_to_last,
    spread_out,
    squeezed,
    transposed,
    unsqueezed,
)

MOST_MENDS, MOST_ROWS = 3, 8


def _tried(
    line_up: Callable[[Shapes], Lineup], shapes: Shapes, names: Iterable[str], *families: Changes
) -> Iterator[Mend]:
    for name in names:
        for family in families:
            for why, call, shape in family(shapes[name]):
                yield Mend(why, line_up({**shapes, name: shape}), f"{{{name}}}{call}")


def _clash(lineup: Lineup, candidates: Iterable[Mend]) -> Clash:
    sizes = [size for row in lineup.rows for size in row.sizes if isinstance(size, int)]
    if any(size == 0 or size < -1 for size in sizes):  # no rearranging helps with those
        return Clash(lineup)
    working: dict[Lineup, Mend] = {}
    for mend in candidates:
        if not mend.after.clashing:
            working.setdefault(mend.after, mend)
    return Clash(lineup, tuple(working.values())[:MOST_MENDS])


def _towards(goal: Shape) -> tuple[Changes, ...]:
    return functools.partial(spread_out, goal=goal), squeezed, transposed, last_to_second, second_to_last


def broadcast_clash(shapes: Shapes) -> Clash:
    # Nearly any two shapes broadcast once they are spread far enough apart, which is seldom what was meant.
    # So the largest stays as it is, and another must fit inside it.
    fixed = max(shapes, key=lambda name: (math.prod(shapes[name]), len(shapes[name])))
    mends = [
        mend._replace(after=mend.after._replace(rule=lineups.broadcast(shapes).rule))
        for mend in stretch_clash(shapes, fixed).mends
    ]
    if len(shapes) == 2 and all(len(shape) == 1 for shape in shapes.values()):
        name, (size,) = next(iter(shapes.items()))
        after = lineups.broadcast({**shapes, name: (size, 1)})
        mends.append(Mend("Pair every element with every other", after, f"{{{name}}}.unsqueeze(1)"))
    return _clash(lineups.broadcast(shapes), mends)


def stretch_clash(shapes: Shapes, fixed: str) -> Clash:
    line_up = functools.partial(lineups.stretch, fixed=fixed)
    others = [name for name in shapes if name != fixed]
    return _clash(line_up(shapes), _tried(line_up, shapes, others, *_towards(shapes[fixed])))


def product_clash(input: Shape, other: Shape, ranks: Shape = ()) -> Clash | None:
    if not input or not other:
        return None
    shapes, line_up = {"input": input, "other": other}, functools.partial(lineups.product, ranks=ranks)
    mends = [Mend("Use matmul, which takes any ranks", lineups.product(shapes), "{input} @ {other}")]
    mends += _tried(line_up, shapes, ["other", "input"], transposed)
    mends += _tried(line_up, shapes, ["input"], flattened)
    swapped = lineups.product({"other": other, "input": input})
    mends.append(Mend("Multiply in the other order", swapped, "{other} @ {input}"))
    return _clash(line_up(shapes), mends)


def contraction_clash(shapes: Shapes, subscripts: Sequence[Sequence[Label]]) -> Clash:
    line_up = functools.partial(lineups.contraction, subscripts=subscripts)
    return _clash(line_up(shapes), _tried(line_up, shapes, shapes, transposed))


def attention_clash(query: Shape, key: Shape, value: Shape) -> Clash:
    shapes = {"query": query, "key": key, "value": value}
    return _clash(lineups.attention(shapes), _tried(lineups.attention, shapes, shapes, transposed))


def alike_clash(shapes: Shapes, joined: int | None = None, others: Iterable[Mend] = ()) -> Clash:
    line_up = functools.partial(lineups.alike, joined=joined)
    changes = unsqueezed, squeezed, transposed, last_to_second, flattened
    return _clash(line_up(shapes), [*others, *_tried(line_up, shapes, reversed(list(shapes)), *changes)])


def joining_clash(shapes: Shapes, odd_one: str, dim: int | None) -> Clash:
    """For `cat` along a dimension, or with None for `stack`."""
    first = next(iter(shapes))
    if len(shapes) > MOST_ROWS:
        return Clash(lineups.alike({name: shapes[name] for name in (first, odd_one)}, dim))
    why = "Join them end to end" if dim is None else "Join along the dimension that differs"
    elsewhere = (
        Mend(why, lineups.alike(shapes, d), f"cat(tensors, dim={d})") for d in range(len(shapes[first]))
    )
    return alike_clash(shapes, dim, elsewhere)


def classes_clash(input: Shape, target: Shape) -> Clash:
    def as_indices(shape: Shape) -> Iterator[Change]:
        if shape == input and len(shape) > 1:
            yield Change("Turn one-hot rows into indices", ".argmax(1)", shape[:1] + shape[2:])
        if len(shape) > 1:
            yield Change("Give each row of the input one index", ".flatten()", (math.prod(shape),))

    def as_rows(shape: Shape) -> Iterator[Change]:
        if len(shape) > 2:
            yield Change("Make each position a row", ".flatten(0, -2)", (math.prod(shape[:-1]), shape[-1]))

    shapes = {"input": input, "target": target}
    classes_second = functools.partial(last_to_second, what="classes")
    mends = [
        *_tried(lineups.classes, shapes, ["target"], squeezed, as_indices),
        *_tried(lineups.classes, shapes, ["input"], classes_second, as_rows, flattened, transposed),
    ]
    return _clash(lineups.classes(shapes), mends)


def reshape_clash(shape: Shape, wanted: Shape) -> Clash:
    def candidates() -> Iterator[Mend]:
        # A -1 in front nearly always stands for the batch.
        sizes = (shape[0], *wanted[1:]) if wanted[:1] == (-1,) and len(shape) > 1 < len(wanted) else wanted
        doubtful = [d for d, size in enumerate(sizes) if size not in shape] or range(len(sizes))
        for d in doubtful:
            before, after = sizes[:d], sizes[d + 1 :]
            if min((*before, *after), default=1) > 0:
                resolved = (*before, math.prod(shape) // math.prod((*before, *after)), *after)
                code = f"{{input}}.reshape({', '.join(map(str, (*before, -1, *after)))})"
                yield Mend(f"Let dimension {d} be {resolved[d]}", lineups.reshape(shape, resolved), code)

    return _clash(lineups.reshape(shape, wanted), candidates())


def layer_clash(
    name: str, shape: Shape, forms: Sequence[Form], *changes: Changes, setting: str = "", step: int = 1
) -> Clash:
    """For an operand that has none of these forms.

    `setting` is the layer's argument that fixes the forms' sizes, and must be a multiple of `step`.
    """

    def line_up(shapes: Shapes) -> Lineup:
        return lineups.expected(name, shapes[name], forms)

    clash = _clash(line_up({name: shape}), _tried(line_up, {name: shape}, [name], *changes))
    form = lineups.form_for(shape, forms)
    # That a transposition fits may be chance. That anything else does is good evidence.
    is_settled = any(".T" not in mend.code and ".transpose" not in mend.code for mend in clash.mends)
    if not setting or is_settled or len(form) != len(shape):
        return clash
    fixed = [d for d, dim in enumerate(form) if dim.size is not None]
    old, new = tuple(form[d].size for d in fixed), tuple(shape[d] for d in fixed)
    if not new or new[0] % step:
        return clash
    refitted = [dim._replace(size=shape[d]) if d in fixed else dim for d, dim in enumerate(form)]
    change = Setting(setting, old, new) if setting.endswith("shape") else Setting(setting, old[0], new[0])
    rebuilt = Mend("Build the layer for this input", lineups.expected(name, shape, [refitted]), "", change)
    return _clash(clash.lineup, [rebuilt, *clash.mends])


def linear_clash(input: Shape, features: int) -> Clash:
    form = [ANY_DIMS, Dim("features", features)]
    changes = [flattened, second_to_last, transposed] if len(input) > 1 else [unsqueezed]
    clash = layer_clash("input", input, [form], *changes, setting="in_features")
    if len(input) < 4 or not all(mend.setting for mend in clash.mends):
        return clash
    # Images that reach a dense layer were most likely meant to be flattened.
    (flat,) = flattened(input)
    rebuilt = layer_clash("input", flat.shape, [form], setting="in_features").mends
    why = "Flatten each example, and build the layer for that"
    both = [mend._replace(why=why, code=f"{{input}}{flat.call}") for mend in rebuilt]
    return _clash(clash.lineup, [*both, *clash.mends])


def convolution_clash(input: Shape, channels: int, least_sizes: Shape, groups: int) -> Clash:
    labels = ("length",) if len(least_sizes) == 1 else ("depth", "height", "width")[-len(least_sizes) :]
    one = [
        Dim("channels", channels),
        *(Dim(label, None, n) for label, n in zip(labels, least_sizes, strict=True)),
    ]
    changes = [last_to_second] if len(input) > len(one) else [last_to_first, unsqueezed]
    if len(input) > len(one) + 1:
        changes = [squeezed]
    forms = [[Dim("batch"), *one], one]
    return layer_clash("input", input, forms, *changes, setting="in_channels", step=groups)


def channels_clash(input: Shape, channels: int, setting: str) -> Clash:
    form = [Dim("batch"), Dim("channels", channels), ANY_DIMS]
    return layer_clash("input", input, [form], last_to_second, setting=setting)
