"""People's labels as one method sees them: as its grades or labels, or as pass and fail."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import polars as pl

from evalkit.cases.cells import as_boolean, as_grade
from evalkit.cases.labels import Matched, as_choice, consensus, for_method, load_labels, match_labels
from evalkit.errors import SetupError
from evalkit.methods import Custom, Method, Rubric

if TYPE_CHECKING:
    from evalkit.results import Results


def labels_for(method: Method, labels: Any) -> pl.DataFrame:
    """The labels, with values only where they are meant for this method."""
    every = load_labels(labels)
    meant = for_method(every, method.name)
    if every["value"].count() and not meant["value"].count():
        raise SetupError(
            f"None of the labels is for {method.name!r}: their 'method' column has only "
            f"{', '.join(map(repr, every['method'].drop_nulls().unique().sort()))}. "
            "Correct that column, or drop it to use them for any method."
        )
    return meant


def on_scale(method: Rubric | Custom, values: pl.Series) -> pl.Series:
    """Values as a rubric's grades or a custom test's labels."""
    return as_grade(values) if isinstance(method, Rubric) else as_choice(values, method.labels)


def as_verdicts(method: Method, values: pl.Series) -> pl.Series:
    """Values as true for pass: a grade or a label by the method's rule, or else as typed."""
    if not isinstance(method, Rubric | Custom):
        return as_boolean(values)
    try:
        read = on_scale(method, values)
    except SetupError:
        with suppress(SetupError):
            return as_boolean(values)
        raise
    return read >= method.passing_grade if isinstance(method, Rubric) else read.is_in(list(method.passing))


def matched_verdicts(results: "Results", method: Method, labels: pl.DataFrame) -> Matched:
    """Each rater's pass or fail on the cases of `results`."""
    return match_labels(labels.with_columns(as_verdicts(method, labels["value"])), results.run.identified)


def human_verdicts(results: "Results", method: str, labels: Any) -> pl.Series:
    """For each case, whether people passed it; null where it has no label or its raters are split."""
    chosen = results.method(method)
    agreed = consensus(matched_verdicts(results, chosen, labels_for(chosen, labels)).table)
    unknown = pl.repeat(None, results.run.size, dtype=pl.Boolean, eager=True).alias("human")
    return unknown.scatter(agreed["row"], agreed["value"])
