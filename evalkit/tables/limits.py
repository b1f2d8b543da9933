"""How large an input may be. Each limit lies far above real use and well below what exhausts a laptop."""

from pathlib import Path

from evalkit.errors import SetupError

MAX_CELL_CHARACTERS = 10_000_000
MAX_COLUMNS = 2_000
MAX_CELLS = 50_000_000
MAX_NESTING = 100
MAX_UNPACKED_BYTES = 500_000_000


def check_size(path: Path, rows: int, columns: int) -> None:
    """Refuse a table that is too large, before memory is set aside for it."""
    if columns > MAX_COLUMNS or rows * columns > MAX_CELLS:
        raise SetupError(
            f"{path} spans {rows:,} rows and {columns:,} columns; the limits are {MAX_COLUMNS:,} columns and "
            f"{MAX_CELLS:,} cells. Remove stray cells far from the table, or split the file."
        )
