"""What every judge offers, whether it is an LLM or not."""

from dataclasses import astuple, dataclass
from typing import Protocol, runtime_checkable

import polars as pl

from evalkit.cases.conversations import CHAT
from evalkit.judges.tasks import Task


@dataclass(frozen=True)
class Usage:
    """What judging cost. `cached` replies were reused; `saved` calls were spared by a cascade."""

    calls: int = 0
    cached: int = 0
    saved: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __str__(self) -> str:
        tokens = self.prompt_tokens + self.completion_tokens
        counts = {
            "reused from the cache": self.cached,
            "saved by the local judge": self.saved,
            "tokens": tokens,
        }
        calls = f"{self.calls:,} call{'' if self.calls == 1 else 's'}"
        return ", ".join([calls, *(f"{count:,} {what}" for what, count in counts.items() if count)])

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(*(a - b for a, b in zip(astuple(self), astuple(other), strict=True)))


@runtime_checkable
class Judge(Protocol):
    """Decides tasks for a batch of cases.

    `cases` always has the columns of `JUDGED_COLUMNS`, null where a case has none.
    """

    @property
    def name(self) -> str:
        """Shown in results. Never holds a secret."""

    @property
    def usage(self) -> Usage:
        """Running totals since the judge was made."""

    def check(self, task: Task) -> None:
        """Raise `SetupError` if this judge cannot do the task. Called before any case is judged."""

    def estimate(self, task: Task, cases: pl.DataFrame) -> Usage:
        """The most calls that `assess` would make and the replies it would reuse, without making any."""

    def assess(self, task: Task, cases: pl.DataFrame) -> pl.DataFrame:
        """One row per case, in order, in `verdict_schema(task)`."""


JUDGED_COLUMNS = pl.Schema(
    {
        "question": pl.String(),
        "response": pl.String(),
        "expected_response": pl.List(pl.String),
        "context": pl.List(pl.String),
        "validation_instructions": pl.String(),
        # The turns before `question`, where a conversation has one row per turn.
        "history": CHAT,
        # A whole conversation in one row. `question` is then its first user turn, and `response` all
        # of the agent's replies. Roles: system, user, assistant, tool_call, tool.
        "messages": CHAT,
        "repeat": pl.Int64(),
    }
)


def verdict_schema(task: Task) -> pl.Schema:
    """The task's answer, why, who decided, and `error` (with a null answer) where that row failed."""
    return pl.Schema([*task.answer.items(), *((name, pl.String()) for name in ("reason", "judge", "error"))])
