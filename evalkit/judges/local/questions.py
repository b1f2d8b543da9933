"""The form of a question, and of a reply that means nothing without it."""

import re

_YES_OR_NO = re.compile(r"\W*(?:yes|no|ja|jo|nej|nein|oui|non)\b[,.!]", re.IGNORECASE)
_OPEN = re.compile(
    r"\b(?:wh(?:at|o|om|ose|ich|ere|en|y)|how|vad|vem|vilk\w+|vart?|när|varför|hur"
    r"|hv(?:ad|em|ilk\w+|or\w*))\b",
    re.IGNORECASE,
)


def as_asked(question: str) -> str:
    """The end of a question, closed so that an answer can follow it."""
    asked = " ".join(question.split())[-300:]
    return asked if asked.endswith(("?", ".", "!")) else asked + "?"


def is_open_question(text: str) -> bool:
    """Whether it asks who, what, how or the like, and not for a yes or a no."""
    return bool(_OPEN.search(text))


def opens_with_yes_or_no(text: str) -> bool:
    """Whether the first word is a yes or a no that stands alone."""
    return bool(_YES_OR_NO.match(text + "."))
