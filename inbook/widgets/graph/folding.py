"""Finds runs of items that repeat, and folds each into a loop.

Items repeat in two ways, and each has a hash for both. A stack of layers does the same ops on the same
shapes in other modules. A loop in time does the same ops in the same modules, though its shapes may grow.
"""

from collections.abc import Sequence

from inbook.widgets.graph.items import Item

MOST_PERIODS_TRIED = 8
MOST_CHILDREN = 60


def likeness_of(title: object, path: str, parts: Sequence[Item]) -> tuple[int, int]:
    stacked, in_time = zip(*(part.likeness for part in parts), strict=True)
    return hash((title, stacked)), hash((title, path, in_time))


def _repeats(hashes: list[int], start: int, period: int) -> int:
    end = start + period
    while end < len(hashes) and hashes[end] == hashes[end - period]:
        end += 1
    return (end - start) // period


def _loop(items: list[Item], period: int) -> Item:
    body, count = items[:period], len(items) // period
    for place, item in enumerate(body):
        paths = [each.path for each in items[place::period]]
        item.paths = paths if len(set(paths)) > 1 else []
    loop = Item("loop", "repeat", items[0].first, items[-1].end, children=body, count=count)
    loop.likeness = likeness_of(count, "", body)
    if period == 1 and body[0].kind != "loop":
        loop.title, loop.path, loop.paths = body[0].title, body[0].path, body[0].paths
        loop.children = body[0].children or body
    return loop


def _fold_once(items: list[Item], way: int) -> list[Item]:
    hashes = [item.likeness[way] for item in items]
    following, latest = [0] * len(items), dict[int, int]()
    for place in reversed(range(len(items))):
        following[place], latest[hashes[place]] = latest.get(hashes[place], 0), place
    folded, start = [], 0
    while start < len(items):
        best_period, best_count, again = 1, 1, following[start]
        for _ in range(MOST_PERIODS_TRIED):
            period = again - start
            if not again or best_period * best_count > max(period, (len(items) - start) // 2):
                break
            count, ops = _repeats(hashes, start, period), items[again].first - items[start].first
            # Two of something small read better side by side.
            if count >= (2 if ops >= 6 else 3) and period * count > best_period * best_count:
                best_period, best_count = period, count
            again = following[again]
        run = items[start : start + best_period * best_count]
        folded.append(_loop(run, best_period) if best_count > 1 else run[0])
        start += len(run)
    return folded


def _in_parts(items: list[Item]) -> list[Item]:
    """Cuts a long list that doesn't repeat into boxes, so that no level is too large to draw."""
    while len(items) > MOST_CHILDREN:
        size = -(-len(items) // min(MOST_CHILDREN // 3, -(-3 * len(items) // MOST_CHILDREN)))
        size = min(size, MOST_CHILDREN)
        runs = [items[start : start + size] for start in range(0, len(items), size)]
        items = [
            Item("part", "part", run[0].first, run[-1].end, children=run, likeness=likeness_of("", "", run))
            for run in runs
        ]
    return items


def fold(items: list[Item]) -> list[Item]:
    while len(items) > 1:
        before = len(items)
        for way in (0, 1):
            items = _fold_once(items, way)
        if len(items) == before:
            break
    for item in items:
        # The body of a loop that was found from outside may hold loops of its own.
        if item.kind == "loop" and item.title == "repeat" and len(item.children) > 2:
            item.children = fold(item.children)
    return _in_parts(items)
