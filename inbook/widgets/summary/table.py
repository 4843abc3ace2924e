"""The summary's rows in words, which the widget, the picture and the text all show."""

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from inbook.graph.inventory import Entry, Held, Inventory, Shapes, Totals
from inbook.widgets.formats import abridge, format_bytes, format_count, format_shape, one_line

HEADINGS = ("Layer", "Input", "Output", "Parameters", "FLOPs", "Activations")
COUNTED = "FLOPs are 2 × the multiply-adds of products, convolutions and attention, in one forward pass."
MOST_MESSAGE_LINES = 16
FIRST_ROWS = 30  # the table starts as open as it can be within this many


class Row(NamedTuple):
    depth: int
    entry: Entry
    totals: Totals
    name: str
    kind: str
    tags: list[tuple[str, str]]  # each a tone and its words
    cells: list[str]  # under HEADINGS[1:]


class Tile(NamedTuple):
    figure: str
    title: str
    detail: str


def _calls_shapes(calls: Collection[Shapes], *, is_whole: bool = False) -> str:
    """`8×4, 8`, and then the other calls' where they differ."""
    texts = [abridge([format_shape(shape) for shape in shapes]) or "none" for shapes in calls]
    if is_whole or len(texts) < 3:
        return abridge(texts, " | ")
    return f"{texts[0]} | … | {texts[-1]}"


def _tags(entry: Entry, totals: Totals, inventory: Inventory) -> list[tuple[str, str]]:
    tags = [("count", f"×{entry.calls:,}")] if entry.calls > 1 else []
    if totals.frozen:
        tags.append(("plain", f"{totals.frozen:,} frozen" if totals.trainable else "frozen"))
    if totals.shared and entry is not inventory.root:
        tags.append(
            ("plain", "shared" if totals.shared == totals.parameters else f"{totals.shared:,} shared")
        )
    if any(held.shape is None for held in entry.held):
        tags.append(("plain", "lazy"))
    if entry.state == "failed":
        tags.append(("broken", "failed"))
    elif entry.state == "borrowed":
        tags.append(("plain", "weights used"))
    elif entry.state == "idle" and inventory.has_run:
        tags.append(("plain", "not reached") if inventory.failure else ("warning", "never ran"))
    return tags


def _row(depth: int, entry: Entry, inventory: Inventory) -> Row:
    totals = entry.totals()
    cells = [
        _calls_shapes(entry.inputs),
        _calls_shapes(entry.outputs),
        f"{totals.parameters:,}" if totals.parameters else "",
        format_count(totals.flops) if totals.flops else "",
        format_bytes(totals.activation_bytes) if totals.activation_bytes else "",
    ]
    name, kind = (entry.name, entry.kind) if depth else (entry.kind, "")
    name = name if entry.kind else f"{name}()"
    return Row(depth, entry, totals, one_line(name), one_line(kind), _tags(entry, totals, inventory), cells)


def _describe_held(held: Held) -> tuple[str, str, str]:
    facts = ["" if held.is_trainable else "frozen", f"same as {held.first_name}" if held.is_repeat else ""]
    shape = "lazy" if held.shape is None else format_shape(held.shape)
    return held.name, shape, ", ".join(filter(None, facts))


class Table:
    def __init__(self, inventory: Inventory) -> None:
        self.inventory = inventory
        self.rows = [_row(depth, entry, inventory) for depth, entry in inventory.root.walk()]
        self.totals = totals = self.rows[0].totals
        kinds = [(totals.trainable, "trainable"), (totals.frozen, "frozen"), (totals.shared, "shared")]
        detail = [f"{count:,} {kind}" for count, kind in kinds if count] + [
            format_bytes(totals.parameter_bytes)
        ]
        self.tiles = [Tile(f"{totals.parameters:,}", "parameters", ", ".join(detail))]
        if inventory.has_run:
            span = "before the failure" if inventory.failure else "in one forward pass"
            self.tiles += [
                Tile(format_count(totals.flops), "FLOPs", span),
                Tile(format_bytes(totals.activation_bytes), "activations", span),
            ]
        self.columns = list(range(5)) if inventory.has_run else [2]

    def first_opened(self) -> list[int]:
        """Whole levels while they fit, and the way to the failure."""
        depth = 1
        while depth < FIRST_ROWS and sum(x.depth <= depth + 1 for x in self.rows) <= FIRST_ROWS:
            depth += 1
        return [
            index
            for index, row in enumerate(self.rows)
            if row.entry.children
            and (row.depth < depth or any(entry.state == "failed" for _, entry in row.entry.walk()))
        ]

    def visible(self, opened: Collection[int]) -> list[int]:
        shown, closed_depth = [], None
        for index, row in enumerate(self.rows):
            if closed_depth is None or row.depth <= closed_depth:
                shown.append(index)
                closed_depth = None if index in opened else row.depth
        return shown

    def failure_lines(self) -> Sequence[str]:
        """The message, without the lines that name files and cells, which differ from run to run."""
        failure = self.inventory.failure
        if failure is None:
            return ()
        source = [f"at: {failure.line.text}"] if failure.line.text else []
        first, *others = failure.message.splitlines()
        others = [line for line in others if line.strip() and not re.search(r", line \d", line)]
        return [one_line(line) for line in (first, *others[:MOST_MESSAGE_LINES], *source)]

    def packed(self) -> dict[str, Any]:
        """For static/summary.js."""
        failure = self.inventory.failure
        return {
            "headings": HEADINGS,
            "columns": self.columns,
            "tiles": self.tiles,
            "notes": self.inventory.notes,
            "hint": COUNTED if self.inventory.has_run else "",
            "failure": failure
            and [failure.message, f"{failure.line.where}: {failure.line.text}".rstrip(": ")],
            "rows": [
                {
                    "depth": row.depth,
                    "name": row.name,
                    "kind": row.kind,
                    "tags": row.tags,
                    "cells": row.cells,
                    "state": row.entry.state if row.entry.kind else "op",
                    "settings": row.entry.settings,
                    "shapes": [
                        _calls_shapes(x, is_whole=True) for x in (row.entry.inputs, row.entry.outputs)
                    ],
                    "held": [_describe_held(held) for held in row.entry.held],
                    "selection": {
                        "layer": row.entry.path,
                        "kind": row.entry.kind or row.entry.name,
                        "calls": row.entry.calls,
                        **row.totals._asdict(),
                    },
                }
                for row in self.rows
            ],
        }
