"""Filtering cases by any one column, with the control that suits its values."""

from collections.abc import Callable

import ipywidgets as ui
import polars as pl

from evalkit.plot.style import short
from evalkit.widgets.shell import on_change, row

_MOST_CHOICES, _MOST_NUMBERS = 60, 12


def searchable(cases: pl.DataFrame) -> list[str]:
    """The columns that can be read as text."""
    return [
        name
        for name, dtype in cases.schema.items()
        if dtype == pl.List(pl.String) or not (dtype.is_nested() or dtype in (pl.Binary, pl.Duration))
    ]


def holds(cases: pl.DataFrame, name: str, text: str) -> pl.Expr:
    """Whether a column has `text` in it, literally and in any case."""
    cells = pl.col(name).list.join("\n") if cases.schema[name] == pl.List else pl.col(name).cast(pl.String)
    pattern = r"\s+".join(map(pl.escape_regex, text.split()))
    return cells.str.contains(f"(?i){pattern}").fill_null(False)


class ColumnFilter:
    """A list to choose from where values are few, a range for numbers, and otherwise text to look for."""

    def __init__(self, cases: pl.DataFrame, changed: Callable[[], None]) -> None:
        self._cases, self._changed = cases, changed
        names = [("(none)", ""), *((short(name, 60), name) for name in searchable(cases))]
        self._column = ui.Dropdown(options=names, description="Column")
        self.box = row(self._column)
        self.condition: Callable[[], pl.Expr] = lambda: pl.lit(True)
        on_change([self._column], self._choose_column)

    def _choose_column(self) -> None:
        name, controls = self._column.value, []
        self.condition = lambda: pl.lit(True)
        if name:
            cells = self._cases[name]
            values = (cells.explode(empty_as_null=True) if cells.dtype == pl.List else cells).unique().sort()
            if values.dtype.is_numeric() and values.cast(pl.Float64).is_finite().sum() > _MOST_NUMBERS:
                controls = self._between(name, values.cast(pl.Float64))
            else:
                controls = self._one_of(name, values) if len(values) <= _MOST_CHOICES else self._holding(name)
        self.box.children = (self._column, *controls)
        on_change(controls, self._changed)
        self._changed()

    def _between(self, name: str, values: pl.Series) -> list[ui.Widget]:
        finite = values.filter(values.is_finite())
        low, high = ui.FloatText(finite[0], description="From"), ui.FloatText(finite[-1], description="To")
        self.condition = lambda: pl.col(name).cast(pl.Float64).is_between(low.value, high.value)
        return [low, high]

    def _holding(self, name: str) -> list[ui.Widget]:
        text = ui.Text(description="Contains")
        self.condition = lambda: holds(self._cases, name, text.value) | (not text.value.strip())
        return [text]

    def _one_of(self, name: str, values: pl.Series) -> list[ui.Widget]:
        is_list, cells = self._cases.schema[name] == pl.List, pl.col(name)
        texts = values.cast(pl.String).drop_nulls().to_list()
        conditions = [
            pl.lit(True),
            *(
                cells.list.contains(pl.lit(text)) if is_list else cells.cast(pl.String) == text
                for text in texts
            ),
            cells.list.len().fill_null(0) == 0 if is_list else cells.is_null(),
        ]
        shown = ["(any)", *texts, *(["(blank)"] if values.has_nulls() else [])]
        choice = ui.Dropdown(options=[(short(text, 60), text) for text in shown], description="Value")
        self.condition = lambda: conditions[choice.index]
        return [choice]
