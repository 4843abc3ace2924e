"""`summary`, and the widget that it returns."""

from typing import Any

import traitlets

from inbook.core.errors import type_name
from inbook.graph.inventory import Inventory, Totals
from inbook.graph.stocktaking import take_stock
from inbook.nn import Module
from inbook.widgets.canvas import Canvas
from inbook.widgets.summary.picture import paint
from inbook.widgets.summary.table import Table
from inbook.widgets.summary.text import describe
from inbook.widgets.view import View, to_json


class SummaryView(View, files=["summary.js", "summary.css"]):
    """What `summary` returns. It holds no tensors.

    `selection` is None, or a dict with the clicked row's `layer`, `kind` and `calls`, and its own totals.
    """

    _opened = traitlets.List(traitlets.Int()).tag(sync=True)

    def __init__(self, inventory: Inventory) -> None:
        self._table = table = Table(inventory)
        super().__init__(_data=to_json(table.packed()), _opened=table.first_opened())

    @property
    def totals(self) -> Totals:
        """The whole model's exact figures, as a named tuple."""
        return self._table.totals

    def __str__(self) -> str:
        """Every row, where a notebook's stored text keeps only the outer levels of a long table."""
        return describe(self._table, is_whole=True)

    def _text(self) -> str:
        return describe(self._table, is_whole=False)

    def _picture(self) -> Canvas:
        return paint(self._table, set(self._opened))


def summary(model: Module, /, *inputs: Any, **named_inputs: Any) -> SummaryView:
    """Tabulate each layer's shapes, parameters, FLOPs and activation memory in `model(*inputs)`.

    The run changes nothing. If it fails, the table shows the failure in place, and nothing is raised.
    With no inputs the model is not run, and the table has its parameters alone.
    """
    if not isinstance(model, Module):
        raise TypeError(f"summary: expected an inbook.nn.Module, got {type_name(model)}")
    return SummaryView(take_stock(model, inputs, named_inputs))
