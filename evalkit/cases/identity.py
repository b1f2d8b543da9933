"""Case ids: checked where the user gave them, and otherwise derived from what was asked."""

from hashlib import blake2b

import polars as pl

from evalkit.cases.conversations import conversation_rows, said_by
from evalkit.errors import SetupError


def check_ids(cases: pl.DataFrame) -> None:
    """Refuse an id that stands on two rows, unless they are repeats of one case."""
    if "id" not in cases:
        return
    key = pl.struct("id", "repeat") if "repeat" in cases else pl.col("id")
    if cases.select(key.n_unique()).item() == cases.height:
        return
    clashes = cases.select(key.is_duplicated() & pl.col("id").is_not_null()).to_series().arg_true()
    if len(clashes):
        first = cases["id"][clashes[0]]
        rows = [str(row + 1) for row in (cases["id"] == first).arg_true().head(5)]
        raise SetupError(
            f"Column 'id' has duplicate ids: {first!r} is in data rows {', '.join(rows)}. "
            "Give each case its own id, or drop the column and ids are derived from the questions."
        )


def with_ids(cases: pl.DataFrame) -> pl.DataFrame:
    """`cases` with an id on every row, as the first column.

    A derived id is a hash of the question and the user's earlier turns, never of the agent's replies,
    so it survives reordering and a new agent. A question asked again gets `-2`, `-3`, and so on.
    """
    if "id" in cases and not cases["id"].has_nulls():
        return cases.select("id", pl.exclude("id"))
    asked = [said_by("user").list.join("\x1f")] if "messages" in cases else []
    asked += [pl.col("question").str.strip_chars()] if "question" in cases else []
    texts = cases.with_columns(id=pl.coalesce(*asked, pl.lit("")))["id"].cast(pl.Binary).to_list()
    # polars' own hash changes between its versions, and saved runs are matched by id.
    hashes = [blake2b(text, digest_size=6).hexdigest() for text in texts]
    for rows in conversation_rows(cases) if "conversation_id" in cases else ():
        so_far = blake2b(texts[rows[0]], digest_size=6)
        for row in rows[1:]:
            so_far.update(b"\x1f" + texts[row])
            hashes[row] = so_far.hexdigest()
    derived = cases.with_columns(id=pl.Series(hashes, dtype=pl.String))
    nth = pl.int_range(1, pl.len() + 1).over(["id", "repeat"] if "repeat" in cases else "id")
    numbered = pl.when(nth > 1).then(pl.format("{}-{}", "id", nth)).otherwise("id")
    ids = pl.coalesce(cases["id"], numbered) if "id" in cases else numbered
    return derived.select(ids.alias("id"), pl.exclude("id"))
