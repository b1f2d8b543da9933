"""Excel workbooks."""

import io
import re
import zipfile
from itertools import zip_longest
from pathlib import Path
from typing import Any

import polars as pl
from python_calamine import CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from evalkit.errors import SetupError
from evalkit.tables import grid
from evalkit.tables.limits import MAX_UNPACKED_BYTES, check_size
from evalkit.tables.records import as_written

_MAX_ROWS = 1_048_575
_MAX_CELL_UNITS = 32_767
_CONTINUED = re.compile(r"(.+) \(continued \d+\)", re.DOTALL)
# Signs that a cell was typed as something other than its stored value: 25%, 007, or =1+1 never calculated.
_TELLING_STYLE = re.compile(rb'<xf [^>]*numFmtId="(?:9|10)"|formatCode="(?:0(?:\.0+)?%|00+)"')
_UNCALCULATED = re.compile(rb"</f>(?:<v ?/>|<v></v>)?</c>")


def read_excel(path: Path, data: bytes, is_known: grid.IsKnown, sheet: str | int | None) -> pl.DataFrame:
    """Read the named sheet, or else the visible one whose header has the most known names."""
    try:
        needs_formats = _inspect(path, data)
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        names = _sheet_names(path, workbook, sheet)
        pages = [workbook.get_sheet_by_name(name, load_merged_cells=True) for name in names]
        header, page = _best_sheet(path, pages, is_known)
        rows = _rows(page)
        if needs_formats:
            _restore_as_typed(rows, data, page.name)
    except SetupError:
        raise
    except Exception as error:  # The zip, XML and workbook parsers each fail in ways of their own.
        raise SetupError(
            f"{path} is not a readable Excel workbook ({error}). "
            "Open it in Excel, remove any password or protecting label, and save it as .xlsx."
        ) from error
    # A cell that is merged down several rows, such as a topic, holds for each of them.
    for (top, left), (bottom, _) in page.merged_cell_ranges:
        if top > header.position and left < len(header.cells):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]
    body = grid.to_frame(path, rows[header.position + 1 :], len(header.cells))
    return _join_continued(grid.name_columns(path, header, body, is_known))


def write_excel(table: pl.DataFrame, path: Path) -> None:
    """Write one sheet with a fixed header and filters. Text is stored as text, never as a formula or link."""
    import xlsxwriter

    if table.height > _MAX_ROWS:
        raise SetupError(
            f"The table has {table.height:,} rows; an Excel sheet holds {_MAX_ROWS:,}. Use .csv or .parquet."
        )
    columns = [part for column in table.iter_columns() for part in _split_long(column)]
    packed = io.BytesIO()
    with xlsxwriter.Workbook(packed, {"in_memory": True, "nan_inf_to_errors": True}) as workbook:
        page = workbook.add_worksheet()
        bold = workbook.add_format({"bold": True, "bottom": 1})
        # Excel's text format keeps 007 as it is when someone edits the cell.
        text = workbook.add_format({"num_format": "@"})
        for index, column in enumerate(columns):
            page.write_string(0, index, column.name, bold)
            is_text = column.dtype == pl.String
            write = page.write_string if is_text else page.write
            for row, value in enumerate(column.to_list(), 1):
                if value is not None:
                    write(row, index, value)
            longest = column.alias("").cast(pl.String).str.len_chars().quantile(0.9) or 0
            width = min(max(float(longest), len(column.name) + 2), 60) + 2
            page.set_column(index, index, width, text if is_text and longest < 255 else None)
        page.freeze_panes(1, 0)
        page.autofilter(0, 0, table.height, max(len(columns) - 1, 0))
    path.write_bytes(packed.getvalue())


def _inspect(path: Path, data: bytes) -> bool:
    """Refuse a workbook past the limits, and say whether its cells' formats need to be read."""
    if not zipfile.is_zipfile(io.BytesIO(data)):
        return False
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        unpacked = sum(part.file_size for part in archive.infolist())
        if unpacked > MAX_UNPACKED_BYTES:
            raise SetupError(
                f"{path} unpacks to {unpacked / 1e6:,.0f} MB; the limit is "
                f"{MAX_UNPACKED_BYTES / 1e6:,.0f} MB. Save the sheet as CSV, or split it."
            )
        needs_formats = False
        for name in archive.namelist():
            if name.endswith("styles.xml"):
                needs_formats |= bool(_TELLING_STYLE.search(archive.read(name)))
            elif "worksheets/" in name and name.endswith(".xml"):
                xml = archive.read(name)
                # A sheet that ends at column Z is within the limits, however long it is.
                if re.search(rb' r="[A-Z]{2}', xml):
                    check_size(path, *_extent(xml))
                needs_formats |= bool(_UNCALCULATED.search(xml))
    return needs_formats


def _extent(xml: bytes) -> tuple[int, int]:
    """The last row and column with a value. The parser sets memory aside for the whole rectangle."""
    tags = pl.Series([xml.decode(errors="replace")]).str.extract_all(r"<(?:\w+:)?c [^>]*[^/>]>").item()
    last_row = tags.str.extract(r' r="[A-Z]+([0-9]{1,9})"').cast(pl.Int64).max() or 0
    letters = tags.str.extract(r' r="([A-Z]{1,3})').drop_nulls().unique()
    numbers = (sum((ord(char) - 64) * 26**place for place, char in enumerate(name[::-1])) for name in letters)
    return last_row, max(numbers, default=0)


def _sheet_names(path: Path, workbook: CalamineWorkbook, sheet: str | int | None) -> list[str]:
    pages = [page for page in workbook.sheets_metadata if page.typ == SheetTypeEnum.WorkSheet]
    if sheet is None:
        return [page.name for page in pages if page.visible == SheetVisibleEnum.Visible]
    names = [page.name for page in pages]
    chosen = [
        name for index, name in enumerate(names) if str(sheet).lower() == name.lower() or sheet == index
    ]
    if not chosen:
        raise SetupError(
            f"{path} has no sheet {sheet!r}. Set sheet= to one of {names}, or to a position from 0."
        )
    return chosen


def _best_sheet(
    path: Path, pages: list[CalamineSheet], is_known: grid.IsKnown
) -> tuple[grid.Header, CalamineSheet]:
    headed = [
        (header, page)
        for page in pages
        if (header := grid.find_header(_rows(page, grid.HEADER_SEARCH_ROWS), is_known))
    ]
    if not headed:
        raise SetupError(f"{path} is empty. It needs a row of column names, then one row per record.")
    # A sheet that holds only a header, such as a template, gives way to one with rows.
    ranks = [
        (header.known > 0, (page.end or (0, 0))[0] > header.position, header.known) for header, page in headed
    ]
    best = [pair for pair, rank in zip(headed, ranks, strict=True) if rank == max(ranks)]
    if len(best) > 1:
        names = [page.name for _, page in best]
        raise SetupError(
            f"{path} has tables on the sheets {names}. "
            f"Read it with sheet={names[0]!r}, or hide the other sheets."
        )
    return best[0]


def _rows(page: CalamineSheet, count: int | None = None) -> list[list[str | None]]:
    rows = page.to_python(skip_empty_area=False, nrows=count, preserve_errors=True, empty_as_none=True)
    return [[cell if cell is None or isinstance(cell, str) else _text(cell) for cell in row] for row in rows]


def _text(value: Any) -> str | None:
    # Excel keeps 15 digits, and shows 0.1 + 0.2 as 0.3. An error cell holds its text, such as #N/A.
    return as_written(float(f"{value:.15g}") if isinstance(value, float) else getattr(value, "value", value))


def _restore_as_typed(rows: list[list[str | None]], data: bytes, sheet: str) -> None:
    """Put back percentages, leading zeros and uncalculated formulas, which only the slower openpyxl sees."""
    import openpyxl

    page = openpyxl.load_workbook(io.BytesIO(data), read_only=True)[sheet]
    cells = page.iter_rows(min_row=1, max_row=len(rows), min_col=1, max_col=len(rows[0]))
    for row, typed in zip(rows, cells, strict=False):
        for index, cell in enumerate(typed):
            if cell.data_type == "f" and row[index] is None:
                row[index] = str(cell.value)
            elif cell.data_type == "n" and cell.value is not None:
                if re.fullmatch(r"0(\.0+)?%", cell.number_format):
                    row[index] = f"{_text(cell.value * 100.0)}%"
                elif re.fullmatch("00+", cell.number_format):
                    row[index] = str(row[index]).zfill(len(cell.number_format))


def _split_long(column: pl.Series) -> list[pl.Series]:
    """A column, and further columns for text that goes on past what an Excel cell holds."""
    if column.dtype != pl.String or not (column.alias("").str.len_bytes() > _MAX_CELL_UNITS).any():
        return [column]
    parts = enumerate(zip_longest(*map(_pieces, column)), 1)
    return [
        pl.Series(column.name if number == 1 else f"{column.name} (continued {number})", cells, pl.String)
        for number, cells in parts
    ]


def _pieces(text: str | None) -> list[str | None]:
    # Excel counts an emoji as two, so a piece of half the length always fits.
    if text is None or len(text.encode("utf-16-le")) // 2 <= _MAX_CELL_UNITS:
        return [text]
    size = _MAX_CELL_UNITS // 2
    return [text[start : start + size] for start in range(0, len(text), size)]


def _join_continued(table: pl.DataFrame) -> pl.DataFrame:
    rests: dict[str, list[str]] = {}
    for name in table.columns:
        if (continued := _CONTINUED.fullmatch(name)) and continued[1] in table:
            rests.setdefault(continued[1], []).append(name)
    for name, rest in rests.items():
        table = table.with_columns(pl.concat_str(name, pl.col(rest).fill_null(""))).drop(rest)
    return table
