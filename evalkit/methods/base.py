"""A test method is a costly measurement and a trivial rule. Only measurements are stored."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from numbers import Real
from typing import Any, ClassVar, Self

import polars as pl

from evalkit.cases.columns import suggestion
from evalkit.errors import SetupError
from evalkit.frames import Kind
from evalkit.judges.base import JUDGED_COLUMNS, Judge, Usage
from evalkit.judges.tasks import Task


@dataclass(frozen=True)
class Scoring:
    """What a run lends to its methods. `headers` maps the user's column names to evalkit's."""

    judge: Judge | None = None
    kind: Kind = "polars"
    headers: Mapping[str, str] = field(default_factory=dict)

    def ask(self, task: Task, cases: pl.DataFrame) -> pl.DataFrame:
        """The judge's verdict on each case."""
        assert self.judge is not None, "a method that asks a judge declares its task"
        return self.judge.assess(task, judge_view(cases))


def judge_view(cases: pl.DataFrame) -> pl.DataFrame:
    """All that a judge may see of the cases: no rule, and none of the user's own columns."""
    absent = (pl.lit(None, dtype).alias(name) for name, dtype in JUDGED_COLUMNS.items() if name not in cases)
    return cases.with_columns(absent).select(JUDGED_COLUMNS.names())


@dataclass(frozen=True)
class Method(ABC):
    """The base of every test method: a name, the columns it needs, one batch `score` and one rule."""

    name: str = field(kw_only=True)

    # The field that `Results.with_rules` sets.
    rule: ClassVar[str | None] = None
    # Whether measuring again takes no model, so that any option can be changed after the run.
    is_text_check: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self._require("name", isinstance(self.name, str) and bool(self.name.strip()), "some text")

    @property
    @abstractmethod
    def needs(self) -> tuple[str, ...]:
        """The columns without which a case is invalid. A method that names none gets the answered cases."""

    @property
    def scale(self) -> tuple[float, float] | None:
        """The lowest and the highest score, where scores have a fixed range."""
        return (0, 1)

    @property
    def task(self) -> Task | None:
        """What is asked of the judge, if anything is."""
        return None

    @abstractmethod
    def score(self, cases: pl.DataFrame, scoring: Scoring) -> pl.DataFrame:
        """Measure cases that have all they need, a row for each.

        Known columns, all optional: `score`, `label`, `reason`, `judge`; `verdict`, which stands
        whatever the rule; and `error` or `invalid`, saying why a row has no result. Any other column
        is kept for `passes`, `reason` and `details`.
        """

    def estimate(self, cases: pl.DataFrame, judge: Judge) -> Usage:
        """The most that `score` would cost."""
        return judge.estimate(self.task, judge_view(cases)) if self.task else Usage()

    def passes(self) -> pl.Expr:
        """The rule, over the measurements."""
        return pl.col("score") >= 1

    def reason(self) -> pl.Expr:
        """Why, where `score` gave no reason. It sees the case, its measurements and `passed`."""
        return pl.lit(None, pl.String)

    def details(self) -> dict[str, pl.Expr]:
        """What the `details` column holds."""
        return {}

    def caveats(self, measured: pl.LazyFrame) -> list[str]:
        """What a reader of this method's pass rate should also know."""
        return []

    @property
    def rule_text(self) -> str:
        """The rule in a few words, for summaries."""
        rule = getattr(self, self.rule) if self.rule else None
        return "" if rule is None else rule if isinstance(rule, str) else f"at least {rule:g}"

    def with_rule(self, rule: Any) -> Self:
        """A copy with another rule or, given a mapping, with other options."""
        if isinstance(rule, Mapping):
            options = [option.name for option in fields(self) if option.name != "name"]
            if unknown := [key for key in rule if key not in options]:
                raise SetupError(
                    f"{self.name} has no option {unknown[0]!r}. {suggestion(unknown[0], options)}"
                )
            return replace(self, **rule)
        if self.rule is None:
            raise SetupError(f"{self.name} has no rule to set; received {rule!r}. Leave it out.")
        return replace(self, **{self.rule: rule})

    def measures_like(self, other: "Method") -> bool:
        """Whether the two differ in name and rule at most, so that one measurement serves both."""
        options = [option.name for option in fields(self) if option.name not in ("name", self.rule)]
        return type(other) is type(self) and all(getattr(self, o) == getattr(other, o) for o in options)

    def _limit(self, default: float) -> pl.Expr:
        """The threshold in force for each case: its own, or else `default`."""
        return pl.col("own_rule").fill_null(default)

    def _require(self, option: str, is_met: bool, allowed: str) -> None:
        if not is_met:
            received = repr(getattr(self, option))[:120]
            raise SetupError(f"{type(self).__name__}: {option} must be {allowed}; received {received}.")

    def _require_flags(self, *options: str) -> None:
        for option in options:
            self._require(option, getattr(self, option) in (True, False), "True or False")
            self._set(option, bool(getattr(self, option)))

    def _require_on_scale(self, option: str) -> None:
        value, (low, high) = getattr(self, option), self.scale or (-float("inf"), float("inf"))
        is_met = isinstance(value, Real) and not isinstance(value, bool) and low <= float(value) <= high
        self._require(option, is_met, f"a number on this method's {low:g}-{high:g} scale")
        self._set(option, value if isinstance(value, int) else float(value))

    def _set(self, option: str, value: object) -> None:
        object.__setattr__(self, option, value)


def quoted(items: pl.Expr) -> pl.Expr:
    """A list of texts as `"a", "b"`; null for an empty one."""
    return pl.when(items.list.len() > 0).then('"' + items.list.join('", "') + '"')


def number(value: pl.Expr, decimals: int = 3) -> pl.Expr:
    """A number as short text."""
    return value.cast(pl.Float64).round(decimals).cast(pl.String).str.strip_suffix(".0")


def sentences(*parts: pl.Expr) -> pl.Expr:
    """The parts that are not null, as one text."""
    return pl.concat_str(parts, separator=" ", ignore_nulls=True)
