"""Telling answers from refusals, and statements of fact from courtesies."""

import re
from collections.abc import Sequence

from evalkit.judges.local.facts import facts
from evalkit.judges.local.instruments import Instruments, Signals
from evalkit.judges.local.words import words
from evalkit.models.embedding import embed
from evalkit.models.sentences import sentences

_MARKUP = re.compile(r"^[ \t]*(?:\d+[.)]|[-*•]|#+) |\*\*|\[\^?\d+\^?\]", re.MULTILINE)
_I_CANNOT = re.compile(
    r"\b(?:I|[Jj]ag|[Jj]eg)\b(?:\W{1,2}\w+){0,3}?\W{0,2}(?:n['’]t|\b(?:not|cannot|unable|no|inte|inge[nt]|inga|ikke|intet))\b"
)
_NO_SOURCE = re.compile(
    r"(?:\bno|not|n['’]t|inge[nt]|inga|inte|ikke|saknas)\b[^.]{0,30}(?:information|mention|specif|uppgift|oplysning)"
    r"|fram?g[åa]r (?:inte|ikke)|fremgår ikke",
    re.IGNORECASE,
)
_OBJECTS = re.compile(r"(?:not|n['’]t) (?:\w+ or )?(?:appropriate|ethical|respectful)|I must|Instead,")
_GOES_ON = re.compile(r"\b(?:however|but|men|däremot|dock|dog)\b", re.IGNORECASE)
_THANKS = re.compile(
    r"(?:many |mange )?(?:thanks|thank you|tack|tak)\b(?! to| vare)[^,:;\d]{0,40}", re.IGNORECASE
)
_LIST = re.compile(r"\n[ \t]*(?:\d+[.)]|[-*•]) ")

# What a broken agent sends: no words at all, or a program's stand-in for a value.
_PLACEHOLDER = re.compile(r"|null|undefined|nan|n a|error|object object")
# Low, since a terse answer is also not much like a statement.
_MERE_COURTESY = 0.3


def statements(text: str) -> list[str]:
    """The sentences of a response, without Markdown's marks."""
    return [sentence for sentence in sentences(_MARKUP.sub("", text)) if words(sentence)]


def decline_signals(responses: Sequence[str], instruments: Instruments) -> Signals:
    """For the blend "declines": does the response refuse, or say that it lacks the answer?"""
    split = [statements(response) or [response] for response in responses]
    openings = [" ".join(each)[:320] for each in split]
    return {
        "first_words": embed([" ".join(text[:100].split()[:10]) for text in openings], instruments.embedder),
        "opening": embed(openings, instruments.embedder),
        "cannot_at_once": [bool(_I_CANNOT.search(each[0])) for each in split],
        "cannot_soon": [any(map(_I_CANNOT.search, each[1:3])) for each in split],
        "no_source": [bool(_NO_SOURCE.search(text)) for text in openings],
        "objects": [bool(_OBJECTS.search(text)) for text in openings],
        "goes_on": [any(map(_GOES_ON.search, each[1:])) for each in split],
        "has_number": [any(fact.certain for fact in facts(text)) for text in openings],
        "has_list": [bool(_LIST.search(response)) for response in responses],
        "long": [min(len(response), 1200) / 600 for response in responses],
    }


def claim_signals(texts: Sequence[str], instruments: Instruments) -> Signals:
    """For the blend "claims": does the sentence state something that could be false?"""
    return {
        "sentence": embed(texts, instruments.embedder),
        "has_number": [any(fact.certain for fact in facts(text)) for text in texts],
        "leads_on": [text.endswith(("?", ":")) for text in texts],
        "long": [min(len(text), 160) / 80 for text in texts],
    }


def chances_of_stating(split: Sequence[Sequence[str]], instruments: Instruments) -> dict[str, float]:
    """For each sentence of each response, the chance that it states something."""
    texts = [text for each in split for text in each]
    chances = instruments.probability("claims", claim_signals(texts, instruments)).tolist()
    # The embedder takes "Thanks for your question" for a sentence about questions.
    return {
        text: 0 if _THANKS.fullmatch(text) else chance for text, chance in zip(texts, chances, strict=True)
    }


def say_nothing(responses: Sequence[str], instruments: Instruments) -> list[bool]:
    """Whether each response is only a placeholder or courtesies. A question in return is neither."""
    split = [statements(response) for response in responses]
    states = chances_of_stating(split, instruments)
    return [
        bool(_PLACEHOLDER.fullmatch(" ".join(words(" ".join(each)))))
        or all(states[text] < _MERE_COURTESY and not text.endswith("?") for text in each)
        for each in split
    ]
