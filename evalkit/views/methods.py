"""What each method checks, in words for a reader who has not met it."""

from evalkit import methods
from evalkit.display import shortened

_MEANINGS: dict[type[methods.Method], str] = {
    methods.GeneralQuality: "Relevant, grounded and complete. Needs no expected answer.",
    methods.CompareMeaning: "Says what the expected response says, in any words.",
    methods.TextSimilarity: "Resembles the expected response. Likeness, not truth.",
    methods.KeywordMatch: "Holds the expected words or phrases.",
    methods.ToolUse: "The agent used the expected tools or topics.",
    methods.ExactMatch: "Equals the expected response, character for character.",
}


def meaning(method: methods.Method) -> str:
    """A line on a built-in method, or the start of what a rubric or a custom test asks."""
    written = getattr(method, "description", None) or getattr(method, "instructions", "")
    return _MEANINGS.get(type(method)) or shortened(str(written), 140)
