"""A method's cases counted by score, label, criterion or missed item: what the plots draw."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from evalkit.analysis.sweep import score_range
from evalkit.methods import Custom, GeneralQuality, KeywordMatch, Rubric, ToolUse
from evalkit.methods.general_quality import CRITERIA
from evalkit.methods.rubric import GRADE_NAMES
from evalkit.results import Results
from evalkit.runs.summary import tally

_IS_SCORED = pl.col("status").is_in(["pass", "fail"])
_OUTCOMES = {
    "passed": (pl.col("status") == "pass").sum().cast(pl.Int64),
    "failed": (pl.col("status") == "fail").sum().cast(pl.Int64),
}
_COUNTS = pl.Schema({"label": pl.String, "passed": pl.Int64, "failed": pl.Int64})
_FEW_SCORES = 11


@dataclass(frozen=True)
class Breakdown:
    """`counts` has `label, passed, failed`. `kind` is label, grade, criterion, keyword, tool or verdict."""

    kind: str
    counts: pl.DataFrame

    @property
    def title(self) -> str:
        """What is counted, as a heading."""
        plural = "criteria" if self.kind == "criterion" else f"{self.kind}s"
        return f"Most missed {plural}" if self.is_missed else plural.capitalize()

    @property
    def is_missed(self) -> bool:
        """Whether it lists what cases missed, which has no fixed length."""
        return self.kind in ("keyword", "tool")


def only(results: Results, method: str) -> Results:
    """One method's results, with polars tables."""
    return Results(results.run, [results.method(method)], "polars")


def summary_row(results: Results, method: str) -> dict[str, Any]:
    """One method's row of `summary()`, without the cost of the others."""
    summary: pl.DataFrame = only(results, method).summary()
    return summary.row(0, named=True)


def why_unscored(row: dict[str, Any]) -> str:
    """A sentence for a summary row that has no pass rate."""
    counts = tally(row).partition(", ")[2] or "there are no cases"
    return f"Nothing was scored: {counts}."


def score_bins(results: Results, method: str, people: pl.Series | None = None) -> pl.DataFrame:
    """Bars of `middle, width, passed, failed`: one for each score if there are few, else equal bins.

    `people_passed` and `people_failed` count the same cases by `people`, a verdict or null for each.
    """
    low, high, _ = score_range(results, method)
    rows = results.verdicts(method).lazy().with_columns(people=pl.lit(people).cast(pl.Boolean))
    rows = rows.filter(_IS_SCORED).select("status", "people", pl.col("score").clip(low, high))
    scores = rows.drop_nulls("score").collect()
    distinct = scores["score"].unique().sort()
    gap = min(distinct.diff().drop_nulls(), default=high - low) if len(distinct) <= _FEW_SCORES else 0
    if gap >= (high - low) / 25:
        middle, width = pl.col("score"), min(gap, (high - low) / 12)
    else:
        bins = 20 if scores.height < 500 else 50
        width = (high - low) / bins
        # The nudge keeps a score of 0.7 out of the bin that ends at 0.7.
        middle = low + width * (((pl.col("score") - low) / width + 1e-9).floor().clip(0, bins - 1) + 0.5)
    theirs = {"people_passed": pl.col("people").sum(), "people_failed": pl.col("people").not_().sum()}
    bars = scores.group_by(middle.alias("middle")).agg(**_OUTCOMES, **theirs).sort("middle")
    return bars.with_columns(width=pl.lit(width, pl.Float64))


def breakdown(results: Results, method: str) -> Breakdown:
    """The count that says most about this method.

    For a criterion, `passed` and `failed` count the cases that met and missed it. Keywords and tools are
    the missed ones, most often first, counted by the verdict of the cases that missed them.
    """
    chosen, rows = results.method(method), results.verdicts(method).filter(_IS_SCORED)
    if isinstance(chosen, Custom):
        return Breakdown("label", _by(rows, pl.col("label"), [*chosen.passing, *chosen.failing]))
    if isinstance(chosen, Rubric) and rows["score"].count():
        names = {grade: f"{grade} {name}" for grade, name in GRADE_NAMES.items()}
        grade = pl.col("score").cast(pl.Int64).replace_strict(names, default=None)
        return Breakdown("grade", _by(rows, grade, list(names.values())))
    if isinstance(chosen, GeneralQuality) and CRITERIA[0] in rows:
        met = [(name.capitalize(), rows[name].sum(), rows[name].not_().sum()) for name in CRITERIA]
        return Breakdown("criterion", pl.DataFrame(met, _COUNTS, orient="row"))
    # Imported verdicts come without the measurements that say what was missed.
    if isinstance(chosen, KeywordMatch | ToolUse) and ("found" in rows or "missing" in rows):
        missed = rows.filter(pl.col("score") < 1).select(
            "status", label=chosen.details()["missing"].list.unique()
        )
        counts = missed.explode("label", empty_as_null=False).group_by("label").agg(**_OUTCOMES)
        ranked = counts.sort(pl.col("passed") + pl.col("failed"), "label", descending=[True, False])
        return Breakdown("keyword" if isinstance(chosen, KeywordMatch) else "tool", ranked)
    verdict = pl.col("status").cast(pl.String).str.to_titlecase()
    return Breakdown("verdict", _by(rows, verdict, ["Pass", "Fail"]))


def _by(rows: pl.DataFrame, label: pl.Expr, order: list[str]) -> pl.DataFrame:
    """Counts for each label in `order`, even if unused, and then for any other, such as none at all."""
    counts = rows.group_by(label.fill_null("(no label)").alias("label")).agg(**_OUTCOMES)
    found = {row[0]: row for row in counts.rows()}
    every = [found.get(name, (name, 0, 0)) for name in dict.fromkeys([*order, *sorted(found)])]
    return pl.DataFrame(every, _COUNTS, orient="row")
