"""Relevance: does the response address the question?"""

import re
from collections.abc import Sequence

import numpy as np

from evalkit.judges.local.evidence import excerpts
from evalkit.judges.local.facts import facts
from evalkit.judges.local.instruments import Instruments, Signals
from evalkit.judges.local.questions import is_open_question, opens_with_yes_or_no
from evalkit.judges.local.words import recall
from evalkit.models.embedding import similarity
from evalkit.models.pairs import classify

_EXCERPT = 300
_WANTS_NUMBER = re.compile(
    r"\b(?:when|how (?:many|much|long|old|often|far|big|soon)|(?:what|which) (?:year|time|date|day)"
    r"|när|hvornår|hur (?:m|l|of|st)\w+|hvor (?:m|l|of|st)\w+|kost[ae]r|cost|limit|price)\b",
    re.IGNORECASE,
)


def signals(questions: Sequence[str], responses: Sequence[str], instruments: Instruments) -> Signals:
    """For the blend "relevant". A bare "Yes" or "€40" shares no topic with anything, so its form counts."""
    asked = excerpts(responses, questions, _EXCERPT, instruments.embedder)
    read = excerpts(asked, responses, _EXCERPT, instruments.embedder)
    pairs = list(zip(asked, read, strict=True))
    brevity = np.array([1 - min(len(text), 120) / 120 for text in read])
    ranked = classify(pairs, instruments.ranker, "Checking relevance").ravel()
    cosine = similarity(asked, read, instruments.embedder)
    says_yes_or_no = np.array([opens_with_yes_or_no(text) for text in responses], bool)
    is_open = np.array([is_open_question(text) for text in asked], bool)
    wants_number = np.array([bool(_WANTS_NUMBER.search(text)) for text in asked], bool)
    has_number = np.array([any(fact.certain for fact in facts(text)) for text in read], bool)
    return {
        "ranked": ranked,
        "cosine": cosine,
        "recall": [recall(question, text) for question, text in pairs],
        "brevity": brevity,
        "ranked_if_brief": ranked * brevity,
        "cosine_if_brief": cosine * brevity,
        "yes_or_no_as_asked": (says_yes_or_no & ~is_open) * brevity,
        "yes_or_no_unasked": says_yes_or_no & is_open,
        "number_as_asked": (wants_number & has_number) * brevity,
        "number_unasked": (~wants_number & has_number) * brevity,
        "number_lacking": (wants_number & ~has_number) * brevity,
    }
