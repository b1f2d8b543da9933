"""What a report is about, and the findings that it opens with."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import polars as pl

from evalkit.analysis.breakdowns import breakdown
from evalkit.analysis.comparison import Comparison
from evalkit.methods import Method
from evalkit.methods.specs import options_of
from evalkit.reports.redaction import without_responses
from evalkit.results import Results
from evalkit.runs.summary import counted
from evalkit.suite import is_built_in

if TYPE_CHECKING:
    from evalkit.analysis.alignment import Alignment

_MOST_CAUSES = 3
_MOST_FINDINGS = 5
_CAUSES = {
    "keyword": "Most missed keywords",
    "tool": "Most missed tools",
    "criterion": "Criteria missed",
    "label": "Labels",
    "grade": "Grades",
}


@dataclass(frozen=True)
class Contents:
    """The arguments of `report`, checked. `results` has polars tables."""

    title: str
    results: Results
    by: list[str]
    comparison: Comparison | None
    alignment: "Alignment | None"
    complete: bool
    responses: bool = True

    def without_responses(self) -> Self:
        """The same with the agent's words taken out of the data, so that no part of a report has them."""
        results = without_responses(self.results, self.by)
        comparison = self.comparison and Comparison(without_responses(self.comparison.before), results)
        return replace(self, results=results, comparison=comparison, responses=False)


def failed_most(results: Results) -> list[tuple[str, str, str]]:
    """`method, how many failed, why` for the methods with the most failures."""
    summary: pl.DataFrame = results.as_polars().summary()
    failing = summary.filter(pl.col("failed") > 0).sort("failed", descending=True, maintain_order=True)
    findings = []
    for name, failed in failing.select("method", "failed").head(_MOST_FINDINGS).rows():
        found = breakdown(results, name)
        causes = found.counts.filter(pl.col("failed") > 0).sort(
            "failed", descending=True, maintain_order=True
        )
        listed = ", ".join(
            f"{_clipped(label, 40)}\N{NO-BREAK SPACE}({n:,})"
            for label, _, n in causes.head(_MOST_CAUSES).rows()
        )
        why = f"{_CAUSES[found.kind]}: {listed}" if listed and found.kind in _CAUSES else ""
        findings.append((name, counted(failed, "case"), why))
    return findings


def not_scored(results: Results) -> list[tuple[str, str, str]]:
    """`status, how many cases, why` for the commonest reasons that cases have an error or are invalid."""
    rows = pl.concat(
        results.verdicts(name)
        .select("status", pl.col("reason").fill_null(""), method=pl.lit(name))
        .with_row_index("row")
        .filter(pl.col("status").is_in(["error", "invalid"]))
        for name in results.methods
    ).with_columns(pl.col("status").cast(pl.String))
    counts: dict[str, Any] = {
        "cases": pl.n_unique("row"),
        "methods": pl.col("method").unique(maintain_order=True),
    }
    by_reason = rows.group_by("status", "reason", maintain_order=True).agg(**counts)
    common = by_reason.sort("cases", descending=True, maintain_order=True).head(_MOST_FINDINGS)
    rest = rows.join(common, on=["status", "reason"], how="anti").with_columns(
        reason=pl.lit("Other reasons.")
    )
    groups = pl.concat([common, rest.group_by("status", "reason", maintain_order=True).agg(**counts)])
    return [
        (
            status,
            counted(cases, "case"),
            _clipped(reason, 200) + ("" if len(names) == len(results.methods) else f" ({', '.join(names)})"),
        )
        for status, reason, cases, names in groups.sort("status", maintain_order=True).rows()
    ]


def set_up(method: Method) -> dict[str, str]:
    """A method's options in words."""
    options = options_of(method) if is_built_in(method) else {}
    options = {key: value for key, value in options.items() if key not in ("name", "refined_on")}
    options |= {"examples": len(options["examples"])} if "examples" in options else {}

    def worded(value: Any) -> str:
        if isinstance(value, dict):
            return "\n".join(f"{key}: {text}" for key, text in value.items())
        return ", ".join(map(str, value)) if isinstance(value, list) else str(value)

    worded_options = {key.replace("_", " "): worded(value) for key, value in options.items()}
    return {"type": type(method).__name__} | worded_options


def _clipped(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"
