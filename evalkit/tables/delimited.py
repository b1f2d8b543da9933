"""CSV and TSV files."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.errors import SetupError
from evalkit.tables import grid
from evalkit.tables.limits import MAX_CELL_CHARACTERS, check_size
from evalkit.tables.text import as_utf8

_HEADER_SEARCH_BYTES = 1_000_000
_SEPARATORS = ",;\t|"
# A file of one column has no separator, so commas in its cells are text.
_NO_SEPARATOR = "\x1f"
# A spreadsheet would run such a cell as a formula. Apostrophes count so that the guard can be undone.
_FORMULA = r"^'*[=+\-@\t\r]"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


class _Layout(NamedTuple):
    separator: str
    header: grid.Header
    # The lines that come before the header, and those up to its end.
    lines_before: int
    lines_through: int


def read_delimited(path: Path, data: bytes, is_known: grid.IsKnown) -> pl.DataFrame:
    """Read a CSV or TSV file, whichever separator it turns out to have."""
    text = as_utf8(data, path)
    top = text[:_HEADER_SEARCH_BYTES].splitlines(keepends=True)
    with _long_cells():
        layout = _find_layout(path, top, is_known)
        header = layout.header
        check_size(path, 0, len(header.cells))
        # Only in a file whose header is typed as `a, b, c` does a space belong to the separator.
        padded = any(cell and cell.startswith(" ") for cell in header.cells[1:])
        body = (
            None
            if padded
            else _parse_regular(path, text[sum(map(len, top[: layout.lines_before])) :], layout)
        )
        if body is None:
            body = _parse_typed(path, text[sum(map(len, top[: layout.lines_through])) :], layout, padded)
    if padded:
        header = header._replace(cells=[(cell or "").strip().strip('"') for cell in header.cells])
    table = grid.name_columns(path, header, body, is_known)
    # The opening that write_delimited gives a file. In other files an apostrophe is the author's own.
    return _unguard(table) if data.startswith(codecs.BOM_UTF8 + b'"') else table


def write_delimited(table: pl.DataFrame, path: Path, separator: str) -> None:
    """Write a file that Excel opens with its accents intact and without running any cell."""
    guarded = table.with_columns(_guard(pl.col(pl.String)))
    guarded.columns = (
        pl.select(_guard(pl.lit(pl.Series(table.columns, dtype=pl.String)))).to_series().to_list()
    )
    with path.open("wb") as file:
        guarded.write_csv(
            file, separator=separator, include_bom=True, line_terminator="\r\n", quote_style="always"
        )


def _guard(text: pl.Expr) -> pl.Expr:
    is_formula = text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)
    return pl.when(is_formula).then(text.str.replace("^", "'")).otherwise(text)


def _unguard(table: pl.DataFrame) -> pl.DataFrame:
    guard = f"^'({_FORMULA[1:]})"
    guarded = [column.name for column in table.iter_columns() if column.str.starts_with("'").any()]
    table = table.with_columns(table[name].str.replace(guard, "$1") for name in guarded)
    return table.rename(lambda name: re.sub(guard, r"\1", name))


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell, which is set for the whole process, while a file is read."""
    before = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _find_layout(path: Path, lines: list[bytes], is_known: grid.IsKnown) -> _Layout:
    """Choose the separator under which the header has the most known names and fits the rows below."""
    ranked = []
    for separator in _SEPARATORS:
        reader = csv.reader((line.decode(errors="replace") for line in lines), delimiter=separator)
        rows, ends = [], [0]
        for row in islice(reader, grid.HEADER_SEARCH_ROWS):
            rows.append(row)
            ends.append(reader.line_num)
        if header := grid.find_header(rows, is_known):
            at, width = header.position, len(header.cells)
            fitting = sum(len(row) == width > 1 for row in rows[at:])
            layout = _Layout(separator if width > 1 else _NO_SEPARATOR, header, ends[at], ends[at + 1])
            ranked.append(((header.known, fitting), layout))
    if not ranked:
        raise SetupError(f"{path} is empty. It needs a row of column names, then one row per record.")
    return max(ranked, key=lambda pair: pair[0])[1]


def _parse_regular(path: Path, text: bytes, layout: _Layout) -> pl.DataFrame | None:
    """Parse from the header on with polars, which is fast, unless a stray quote or CR would mislead it."""
    codes = np.frombuffer(text, np.uint8)
    quotes = np.flatnonzero(codes == ord('"'))

    def unquoted(character: str) -> NDArray[np.intp]:
        places = np.flatnonzero(codes == ord(character))
        return places.compress(quotes.searchsorted(places) % 2 == 0)

    before_opening = codes.take(quotes[::2] - 1, mode="clip")
    after_closing = codes.take(quotes[1::2] + 1, mode="clip")
    after_return = codes.take(unquoted("\r") + 1, mode="clip")
    edges = list(f'{layout.separator}"\r\n'.encode())
    quoted_whole = len(quotes) % 2 == 0 and np.isin(np.append(before_opening, after_closing), edges).all()
    if not quoted_whole or (after_return != ord("\n")).any():
        return None
    width = len(layout.header.cells)
    check_size(path, len(unquoted("\n")), width)
    schema = dict.fromkeys(map(str, range(width)), pl.String)
    try:
        return pl.read_csv(text, has_header=False, separator=layout.separator, schema=schema)[1:]
    except pl.exceptions.PolarsError:
        return None


def _parse_typed(path: Path, text: bytes, layout: _Layout, padded: bool) -> pl.DataFrame:
    """Parse text as people type it, and name the row where it is ambiguous."""
    width = len(layout.header.cells)
    lines = io.TextIOWrapper(io.BytesIO(text), "utf-8", errors="replace", newline="")
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=padded, strict=True)
    rows: list[list[str]] = []
    line = layout.lines_through + 1

    def refusal(problem: str) -> SetupError:
        row = layout.header.position + 2 + len(rows)
        return SetupError(f"{path}, row {row}{f' (line {line})' if line != row else ''}: {problem}")

    try:
        for row in reader:
            if extra := grid.filled(row[width:]):
                raise refusal(
                    f"the header has {width} columns, but this row goes on with {extra[0][:40]!r}. "
                    f"Put double quotes around text that holds {layout.separator!r}, or name the column."
                )
            rows.append(row)
            line = layout.lines_through + reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise refusal(
                f"a cell is longer than the limit of {MAX_CELL_CHARACTERS:,} characters. "
                "Shorten it, or close its opening quote."
            ) from error
        raise refusal(
            "a cell opens with a double quote, but does not end with one. Put quotes around the whole cell "
            'and write each quote inside it twice, as in """Yes"", she said".'
        ) from error
    return grid.to_frame(path, rows, width)
