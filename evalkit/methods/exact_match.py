"""Exact match."""

from dataclasses import dataclass, field

import polars as pl

from evalkit.methods.base import Method, Scoring
from evalkit.methods.folding import INVISIBLE, fold_case, with_single_spaces


@dataclass(frozen=True)
class ExactMatch(Method):
    """The response equals `expected_response`, or one of them, character for character.

    Args:
        case_sensitive: False lets upper and lower case differ.
        ignore_whitespace: True trims the ends and reads any run of whitespace as one space.
    """

    case_sensitive: bool = True
    ignore_whitespace: bool = False
    name: str = field(default="exact_match", kw_only=True)

    needs = ("response", "expected_response")
    is_text_check = True

    def __post_init__(self) -> None:
        super().__post_init__()
        self._require_flags("case_sensitive", "ignore_whitespace")

    def score(self, cases: pl.DataFrame, scoring: Scoring) -> pl.DataFrame:
        return cases.select(score=self._equal().cast(pl.Float64))

    def _equal(self, *, case: bool = False, whitespace: bool = False, invisible: bool = False) -> pl.Expr:
        """Whether the texts are equal once the named differences are set aside too."""

        def relaxed(text: pl.Expr) -> pl.Expr:
            if invisible:
                text = text.str.normalize("NFC").str.replace_all(INVISIBLE, "")
            if case or not self.case_sensitive:
                text = fold_case(text)
            return (
                with_single_spaces(text).str.strip_chars() if whitespace or self.ignore_whitespace else text
            )

        expected = pl.col("expected_response").list.eval(relaxed(pl.element()))
        return expected.list.contains(relaxed(pl.col("response")))

    @property
    def rule_text(self) -> str:
        return "equal"

    def reason(self) -> pl.Expr:
        return (
            pl.when("passed")
            .then(pl.lit("Equals the expected response."))
            .when(pl.col("response") == "")
            .then(pl.lit("The response is empty."))
            .when(self._equal(case=True))
            .then(pl.lit("Only upper and lower case differ. case_sensitive=False allows that."))
            .when(self._equal(whitespace=True))
            .then(pl.lit("Only whitespace differs. ignore_whitespace=True allows that."))
            .when(self._equal(invisible=True))
            .then(pl.lit("Only an invisible character, or the way an accent is encoded, differs."))
            .when(self._equal(case=True, whitespace=True, invisible=True))
            .then(pl.lit("Only case, whitespace or invisible characters differ."))
            .otherwise(pl.format('Differs from the expected response "{}".', _opening()))
        )


def _opening() -> pl.Expr:
    expected = pl.col("expected_response").list.first()
    return pl.when(expected.str.len_chars() > 80).then(expected.str.head(79) + "…").otherwise(expected)
