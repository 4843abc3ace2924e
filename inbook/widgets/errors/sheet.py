"""An explanation, arranged for drawing. The widget and the picture both draw this."""

from __future__ import annotations

import os
from typing import Any, TypeAlias

from inbook.core.clash import Lineup
from inbook.core.explanation import Explanation, Place
from inbook.widgets.formats import one_line

Sheet: TypeAlias = dict[str, Any]

LONGEST_NAME, LONGEST_CODE = 28, 200


def _origin(verb: str, place: Place) -> dict[str, str]:
    where = one_line(os.path.basename(place.where))
    return {"origin": f"{verb} at {where}", "code": one_line(place.text, LONGEST_CODE)}


def _grid(lineup: Lineup, marked: tuple[int, ...]) -> Sheet:
    """A tile's state is "marked", "free" (other sizes would do) or "plain"."""

    def tile(at: int, size: int | str | None) -> dict[str, str] | None:
        if size is None:
            return None
        state = "free" if size in ("any", -1) else "marked" if at in marked else "plain"
        if state == "plain" and isinstance(size, str):
            state = "free"
        return {"text": str(size).replace(">=", "≥ "), "state": state}

    rows = [
        {"name": row.name, "note": row.note, "tiles": [tile(*each) for each in enumerate(row.sizes)]}
        for row in lineup.rows
    ]
    # In a reshape it is the rows' totals that clash, and no one column.
    bands = () if lineup.rows[0].note else marked
    return {"rule": lineup.rule, "heads": lineup.heads, "marked": bands, "rows": rows}


def _changed(before: Lineup, after: Lineup) -> tuple[int, ...]:
    old = list(zip(*(row.sizes for row in before.rows), strict=True))
    new = zip(*(row.sizes for row in after.rows), strict=True)
    return tuple(at for at, column in enumerate(new) if column not in old)


def arrange(explanation: Explanation) -> Sheet:
    headline, layer, operands, clash = explanation
    assert clash is not None
    sources = {
        row.name: {"title": row.name, "role": "", "origin": "", "code": ""} for row in clash.lineup.rows
    }
    for operand in operands:
        if operand.name in sources:
            role = "" if operand.variable == operand.name else operand.name
            names = {"title": one_line(operand.variable, LONGEST_NAME), "role": role}
            sources[operand.name] = names | _origin(f"made by {operand.maker}", operand.made_at)
    if "expected" in sources and layer and layer.built_at:
        sources["expected"] |= _origin(f"by {one_line(layer.kind, LONGEST_NAME)}, built", layer.built_at)
    elif "expected" in sources and (weight := next((x for x in operands if x.name == "weight"), None)):
        sources["expected"] |= _origin(f"by the weight, made by {weight.maker}", weight.made_at)
    return {
        "headline": one_line(headline),
        "layer": one_line(f"in {layer.title}", 80) if layer else "",
        "sources": sources,
        "grid": _grid(clash.lineup, clash.lineup.clashing),
        "mends": [
            {
                "code": one_line(explanation.code_of(mend)),
                "why": mend.why,
                "grid": _grid(mend.after, _changed(clash.lineup, mend.after)),
            }
            for mend in clash.mends
        ],
    }
