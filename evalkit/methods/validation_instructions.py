"""A case's own validation instructions."""

from dataclasses import dataclass, field

import polars as pl

from evalkit.judges.tasks import InstructionsTask
from evalkit.methods.base import Method, Scoring


@dataclass(frozen=True)
class ValidationInstructions(Method):
    """An LLM judge's check that the response satisfies the case's `validation_instructions`."""

    name: str = field(default="validation_instructions", kw_only=True)

    needs = ("question", "response", "validation_instructions")

    @property
    def task(self) -> InstructionsTask:
        return InstructionsTask()

    def score(self, cases: pl.DataFrame, scoring: Scoring) -> pl.DataFrame:
        verdicts = scoring.ask(self.task, cases)
        return verdicts.select(pl.exclude("satisfied"), score=pl.col("satisfied").cast(pl.Float64))

    def reason(self) -> pl.Expr:
        outcome = pl.when("passed").then(pl.lit("Satisfies")).otherwise(pl.lit("Does not satisfy"))
        return pl.format("{}: {}", outcome, "validation_instructions")
