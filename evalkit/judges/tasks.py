"""What a method can ask of a judge. A task holds no rule: the judge never sees a threshold."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

import polars as pl


@dataclass(frozen=True)
class Example:
    """An answer that a person has judged, for a judge to learn from.

    `grade` is 1-5 for a rubric and a label's name for a custom test. `good` marks the answer as one to
    imitate (True) or to avoid (False).
    """

    question: str
    response: str
    grade: int | str
    reasoning: str = ""
    good: bool | None = None
    context: str = ""
    expected_response: str = ""


@dataclass(frozen=True)
class MeaningTask:
    """How well does `response` carry the meaning of the closest `expected_response`? A score of 0-100."""

    answer: ClassVar[pl.Schema] = pl.Schema({"score": pl.Float64})


@dataclass(frozen=True)
class QualityTask:
    """The four criteria of General quality, each true, false, or null where it was not assessed.

    `answered` says whether the agent tried to answer; the method decides whether it should have.
    `support` is how much of the response the context supports, 0-1, from a judge that measures it.
    """

    answer: ClassVar[pl.Schema] = pl.Schema(
        {
            "relevance": pl.Boolean,
            "groundedness": pl.Boolean,
            "completeness": pl.Boolean,
            "answered": pl.Boolean,
            "support": pl.Float64,
        }
    )


@dataclass(frozen=True)
class InstructionsTask:
    """Does `response` satisfy the case's own `validation_instructions`?"""

    answer: ClassVar[pl.Schema] = pl.Schema({"satisfied": pl.Boolean})


@dataclass(frozen=True)
class LabelTask:
    """Which one of `labels` (name: description) fits the response?"""

    name: str
    instructions: str
    labels: Mapping[str, str]
    examples: tuple[Example, ...] = ()

    answer: ClassVar[pl.Schema] = pl.Schema({"label": pl.String})


@dataclass(frozen=True)
class GradeTask:
    """Which grade of a rubric, 1-5, does the response earn? Without `explain`, no reason is paid for."""

    name: str
    description: str
    grades: Mapping[int, str]
    examples: tuple[Example, ...] = ()
    explain: bool = False

    answer: ClassVar[pl.Schema] = pl.Schema({"grade": pl.Int64})


Task = MeaningTask | QualityTask | InstructionsTask | LabelTask | GradeTask
