"""How much wording two texts share, in any script and whatever the inflection."""

import re
import unicodedata
from functools import lru_cache

_ACCENTS = re.compile("[\u0300-\u036f]")


def words(text: str) -> list[str]:
    """The words of `text` without case, accents or punctuation."""
    return re.findall(r"[^\W_]+", _ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))


@lru_cache(maxsize=4096)
def trigrams(text: str) -> frozenset[str]:
    """Runs of three letters. They match across endings and compounds, and make long words count most."""
    return frozenset(f" {word} "[at : at + 3] for word in set(words(text)) for at in range(len(word)))


def recall(wanted: str, text: str, given: str = "") -> float:
    """The share of `wanted`'s wording that `text` has. What is `given` already, counts for nothing."""
    sought = trigrams(wanted) - trigrams(given) or trigrams(wanted)
    return len(sought & trigrams(text)) / len(sought) if sought else 0.0


def contains(text: str, wanted: str) -> bool:
    """Whether `text` has all of `wanted`, word for word."""
    return bool(words(wanted)) and f" {' '.join(words(wanted))} " in f" {' '.join(words(text))} "


def quoted(*texts: str) -> str:
    """The first few texts in quotation marks, short enough for a table cell."""
    short = [text if len(text) <= 200 else text[:200].rstrip() + "…" for text in texts[:3]]
    return ", ".join(f"“{text.removesuffix('.')}”" for text in short)
