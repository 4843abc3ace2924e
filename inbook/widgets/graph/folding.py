"""Finds runs of items that repeat, and folds each into a loop.

Items repeat in two ways, and each has a hash for both. A stack of layers does the same ops on the same
shapes in other modules. A loop in time does the same ops in the same modules, though its shapes may grow.
"""

from collections.abc import Sequence

from inbook.widgets.graph.items import ABSENT, Item

STACKED, IN_TIME = 0, 1
MOST_PERIODS_TRIED = 8
MOST_CHILDREN = 60


def likeness_of(title: object, path: str, parts: Sequence[Item]) -> tuple[int, int]:
    stacked, in_time = zip(*(part.likeness for part in parts), strict=True)
    return hash((title, stacked)), hash((title, path, in_time))


def ops_of(items: Sequence[Item]) -> list[int]:
    return [op for item in items for op in item.ops]


def _repeats(hashes: list[int], start: int, period: int) -> int:
    end = start + period
    while end < len(hashes) and hashes[end] == hashes[end - period]:
        end += 1
    return (end - start) // period


def _codes(items: Sequence[Item]) -> list[int]:
    return [code for item in items for code in (_codes(item.children) * item.count or [item.code])]


def _partial_repeat(items: Sequence[Item], body: list[Item], way: int) -> tuple[int, list[int]]:
    """How many items, read from the start (1) or the end (-1), follow a body with gaps; and their ops."""
    wanted = _codes(body)[::way]
    ops, place, used = [ABSENT] * len(wanted), 0, 0
    for item in items[::way]:
        found = {}
        for op, code in zip(item.ops[::way], _codes([item])[::way], strict=True):
            while place < len(wanted) and wanted[place] != code:
                place += 1
            if place == len(wanted):
                return used, ops[::way]
            found[place], place = op, place + 1
        for at, op in found.items():
            ops[at] = op
        used += 1
    return used, ops[::way]


def _loop(items: list[Item], period: int) -> Item:
    body, count = items[:period], len(items) // period
    for place, item in enumerate(body):
        paths = [each.path for each in items[place::period]]
        item.paths = paths if len(set(paths)) > 1 else []
    loop = Item("loop", "repeat", ops_of(items), children=body, count=count)
    if period == 1 and body[0].kind != "loop":
        loop.title, loop.path, loop.paths = body[0].title, body[0].path, body[0].paths
        loop.model = body[0].model
        loop.children = body[0].children or body
    return loop


def _absorb(loop: Item, body: list[Item], items: Sequence[Item], way: int) -> int:
    """A history lacks the ops that need no gradient, so a loop's first and last turns often fall short."""
    used, ops = _partial_repeat(items, body, way)
    if 2 * ops.count(ABSENT) > len(ops) or any(item.paths for item in body):
        return 0
    loop.ops, loop.count = loop.ops + ops if way > 0 else ops + loop.ops, loop.count + 1
    loop.repeat += way < 0
    return used


def _longest_run(items: list[Item], hashes: list[int], following: list[int], start: int) -> tuple[int, int]:
    best_period, best_count, again = 1, 1, following[start]
    for _ in range(MOST_PERIODS_TRIED):
        period = again - start
        if not again or best_period * best_count > max(period, (len(items) - start) // 2):
            break
        count = _repeats(hashes, start, period)
        # A few of something small read better side by side.
        is_worth_it = count > 1 and len(ops_of(items[start:again])) * count >= (6 if count > 2 else 12)
        if is_worth_it and period * count > best_period * best_count:
            best_period, best_count = period, count
        again = following[again]
    return best_period, best_count


def _fold_once(items: list[Item], way: int) -> list[Item]:
    hashes = [item.likeness[way] for item in items]
    following, latest = [0] * len(items), dict[int, int]()
    for place in reversed(range(len(items))):
        following[place], latest[hashes[place]] = latest.get(hashes[place], 0), place
    folded: list[Item] = []
    start, after_loop = 0, -1
    while start < len(items):
        period, count = _longest_run(items, hashes, following, start)
        if count > 1 and start == after_loop and hashes[start - 1] in hashes[start : start + period]:
            period = count = 1  # an outer loop, which the next pass will find from its true start
        item, body, end = items[start], items[start : start + period], start + period * count
        if count > 1:
            item = _loop(items[start:end], period)
            del folded[len(folded) - _absorb(item, body, folded[-period:], -1) :]
            end += _absorb(item, body, items[end : end + period], 1)
            after_loop = end
            item.likeness = likeness_of((item.count, item.repeat), "", body)
            if period > 2:  # a loop that was found from outside may hold loops of its own
                item.children = fold(body)
        folded.append(item)
        start = end
    return folded


def _in_parts(items: list[Item]) -> list[Item]:
    """Cuts a long list that doesn't repeat into boxes, so that no level is too large to draw."""
    while len(items) > MOST_CHILDREN:
        size = MOST_CHILDREN // 3
        runs = [items[start : start + size] for start in range(0, len(items), size)]
        items = [
            Item("part", "part", ops_of(run), children=run, likeness=likeness_of("", "", run)) for run in runs
        ]
    return items


def fold(items: list[Item]) -> list[Item]:
    before = 0
    while 1 < len(items) != before:
        before = len(items)
        items = _fold_once(_fold_once(items, IN_TIME), STACKED)
    return _in_parts(items)
