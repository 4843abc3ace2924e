"""All that inbook knows about an error, as plain data that holds no tensors, and as text."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from inbook.core.clash import Clash, Mend, lineup_lines


class Place(NamedTuple):
    where: str  # such as "Cell In[3], line 2"
    text: str

    def describe(self, shorten: Callable[[str], str] = str) -> str:
        return ": ".join(filter(None, (shorten(self.where), self.text)))


class Operand(NamedTuple):
    name: str
    variable: str  # what the calling line knows it as; its `name`, failing that
    shape: tuple[int, ...]
    dtype: str
    maker: str
    made_at: Place


class Layer(NamedTuple):
    path: str
    kind: str
    built_at: Place | None

    @property
    def title(self) -> str:
        return f"layer {self.path} ({self.kind})" if self.path else self.kind


class Explanation(NamedTuple):
    headline: str
    layer: Layer | None
    operands: tuple[Operand, ...]
    clash: Clash | None

    def code_of(self, mend: Mend) -> str:
        """What to write, in the user's own names."""
        code = mend.code
        for operand in self.operands:
            code = code.replace(f"{{{operand.name}}}", operand.variable)
        parts = [code.replace("{", "").replace("}", "")]
        if mend.setting and self.layer:
            parts.append(f"{self.layer.kind}({mend.setting.name}={mend.setting.new}, ...)")
        return " and ".join(filter(None, parts))

    def text(self, shorten: Callable[[str], str] = str) -> str:
        lines = [self.headline]
        if self.layer:
            built = self.layer.built_at
            lines.append(f"  in {self.layer.title}{f', built at {built.describe(shorten)}' if built else ''}")
        lines += (
            f"  {name}: {shape} {dtype}, made by {maker} at {place.describe(shorten)}"
            for name, _, shape, dtype, maker, place in self.operands
        )
        if self.clash:
            lineup, mends = self.clash
            names = {x.name: f"{x.name} ({x.variable})" for x in self.operands if x.variable != x.name}
            rows = tuple(row._replace(name=names.get(row.name, row.name)) for row in lineup.rows)
            lines += ["", *(f"    {line}" for line in lineup_lines(lineup._replace(rows=rows)))]
            lines.append(f"  {lineup.rule}")
            lines += (
                f"  {'Or' if place else 'Try'}: {self.code_of(mend)}  # {mend.why.lower()}"
                for place, mend in enumerate(mends)
            )
        return "\n".join(lines)


def explanation_of(error: BaseException) -> Explanation | None:
    return vars(error).get("_explanation")
