"""CSV and TSV files."""

import codecs
import csv
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from evalkit.errors import SetupError
from evalkit.tables import grid
from evalkit.tables.limits import MAX_CELL_CHARACTERS, check_size
from evalkit.tables.text import decode

_SEPARATORS = ",;\t|"
# A file of one column has no separator, so commas in its cells are text.
_NO_SEPARATOR = "\x1f"
# A spreadsheet would run such a cell as a formula. Apostrophes count so that the guard can be undone.
_FORMULA = r"^'*[=+\-@\t\r]"
_NUMBER = r"^[+-]?[0-9]+(\.[0-9]+)?$"


class _Layout(NamedTuple):
    separator: str
    header: grid.Header
    first_lines: int


def read_delimited(path: Path, data: bytes, is_known: grid.IsKnown) -> pl.DataFrame:
    """Read a CSV or TSV file, whichever separator it turns out to have."""
    text = decode(data, path)
    with _long_cells():
        layout = _find_layout(path, text, is_known)
        header, separator = layout.header, layout.separator
        check_size(path, text.count("\n"), len(header.cells))
        # Only a file whose header is typed as `a, b, c` has spaces that belong to the separator.
        padded = any(cell and cell.startswith(" ") for cell in header.cells[1:])
        rest = _after_lines(text, layout.first_lines)
        body = None if padded else _parse_regular(rest, separator, len(header.cells))
        if body is None:
            body = _parse_typed(path, rest, layout, padded)
    if padded:
        names = [(cell or "").strip().strip('"') for cell in header.cells]
        header = header._replace(cells=names)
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
    return table.select(pl.all().str.replace(guard, "$1")).rename(lambda name: re.sub(guard, r"\1", name))


@contextmanager
def _long_cells() -> Iterator[None]:
    """Lift the csv module's limit on a cell, which is set for the whole process, while a file is read."""
    before = csv.field_size_limit(MAX_CELL_CHARACTERS)
    try:
        yield
    finally:
        csv.field_size_limit(before)


def _lines(text: str) -> Iterator[str]:
    # Unlike StringIO this does not copy a large file, and unlike splitlines it leaves U+2028 alone.
    return (line[0] for line in re.finditer(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text))


def _after_lines(text: str, count: int) -> str:
    return text[sum(map(len, islice(_lines(text), count))) :]


def _find_layout(path: Path, text: str, is_known: grid.IsKnown) -> _Layout:
    """Choose the separator under which the header has the most known names and fits the rows below."""
    ranked = []
    for separator in _SEPARATORS:
        reader = csv.reader(_lines(text[:1_000_000]), delimiter=separator)
        top = [(row, reader.line_num) for row in islice(reader, grid.HEADER_SEARCH_ROWS)]
        rows = [row for row, _ in top]
        if header := grid.find_header(rows, is_known):
            width = len(header.cells)
            fitting = sum(len(row) == width > 1 for row in rows[header.position :])
            layout = _Layout(separator if width > 1 else _NO_SEPARATOR, header, top[header.position][1])
            ranked.append(((header.known, fitting), layout))
    if not ranked:
        raise SetupError(f"{path} is empty. It needs a row of column names, then one row per record.")
    return max(ranked, key=lambda pair: pair[0])[1]


def _parse_regular(text: str, separator: str, width: int) -> pl.DataFrame | None:
    """Parse with polars, which is fast but misreads stray quotes, if the text keeps to RFC 4180."""
    cell = rf'(?:"(?:[^"]|"")*"|[^"\r\n\x{ord(separator):02x}]*)'
    regular = rf"\A(?:{cell}(?:\x{ord(separator):02x}|\r?\n))*{cell}\z"
    # polars would drop a leading byte-order mark, and takes the number of columns from the first line.
    names = [str(index) for index in range(width)]
    if pl.Series([text]).str.contains(regular).item():
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                f"{separator.join(names)}\n{text}".encode(), separator=separator, infer_schema=False
            )
    return None


def _parse_typed(path: Path, text: str, layout: _Layout, padded: bool) -> pl.DataFrame:
    """Parse text as people type it, and name the row where it is ambiguous."""
    width = len(layout.header.cells)
    lines = io.StringIO(text, newline="")
    reader = csv.reader(lines, delimiter=layout.separator, skipinitialspace=padded, strict=True)
    rows: list[list[str]] = []
    line = layout.first_lines + 1

    def refusal(problem: str) -> SetupError:
        row = layout.header.position + 2 + len(rows)
        return SetupError(f"{path}, row {row}{f' (line {line})' if line != row else ''}: {problem}")

    try:
        for row in reader:
            if extra := grid.filled(row[width:]):
                raise refusal(
                    f"the header has {width} columns, but this row goes on with {extra[0][:40]!r}. "
                    f"Put double quotes around text that holds {layout.separator!r}, or name the extra column."
                )
            rows.append(row)
            line = layout.first_lines + reader.line_num + 1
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
