"""Compare meaning: does the response say what the expected response says?

An entailment model reads the two in both directions. Its view is blended with what it is poor at: shared
wording, and numbers and names that differ. A short phrase ("Oslo") is weighed by one blend, a sentence by
another, and a long expected response is checked part by part.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from evalkit.judges.local.evidence import excerpts
from evalkit.judges.local.facts import facts, restated, unmatched, unmatched_names
from evalkit.judges.local.instruments import Floats, Instruments, Signals
from evalkit.judges.local.questions import as_asked
from evalkit.judges.local.remarks import decline_signals
from evalkit.judges.local.words import contains, quoted, recall
from evalkit.models.embedding import similarity
from evalkit.models.sentences import passages, sentences

_SHORTLIST = 2
_PART = 240
_EXCERPT = 450
_PHRASE_WORDS = 6
# A fail, but not so sure a one that a cascade would keep it from the LLM.
_DOUBT = 0.4


@dataclass(frozen=True)
class Comparison:
    """One part of one acceptable answer, against one case's response."""

    case: int
    question: str
    response: str
    acceptable: tuple[str, ...]
    expected: str
    part: str

    @property
    def blend(self) -> str:
        """Which weights apply."""
        return (
            "phrase"
            if len(self.expected.split()) <= _PHRASE_WORDS and self.expected[-1] not in ".!。"
            else "sentence"
        )


def comparisons(
    questions: Sequence[str],
    responses: Sequence[str],
    expected: Sequence[Sequence[str]],
    instruments: Instruments,
) -> list[Comparison]:
    """What must be compared for each case, with its likeliest acceptable answer first."""
    pairs = [
        (response, each)
        for response, texts in zip(responses, expected, strict=True)
        for each in texts
        if len(texts) > _SHORTLIST
    ]
    cosines = dict(
        zip(
            pairs, similarity([a for a, _ in pairs], [b for _, b in pairs], instruments.embedder), strict=True
        )
    )
    found = []
    for case, (question, response, texts) in enumerate(zip(questions, responses, expected, strict=True)):
        likeness = {
            text: (
                contains(response, text),
                recall(text, response, question) + cosines.get((response, text), 0) / 2,
            )
            for text in texts
        }
        ranked = sorted(likeness, key=likeness.__getitem__, reverse=True)
        asked = as_asked(question)
        for text in ranked[: 1 if likeness[ranked[0]][0] else _SHORTLIST]:
            parts = passages(sentences(text), _PART)
            found += [Comparison(case, asked, response, tuple(texts), text.strip(), part) for part in parts]
    return found


def signals(compared: Sequence[Comparison], instruments: Instruments) -> Signals:
    """For the blends "phrase" and "sentence"."""
    parts, responses = [c.part for c in compared], [c.response for c in compared]
    sought = [f"{c.question} {c.part}" for c in compared]
    read = excerpts(sought, responses, _EXCERPT, instruments.embedder)
    read = [restated(text, part) for text, part in zip(read, parts, strict=True)]
    rows = list(zip(compared, read, strict=True))
    # The question goes with the texts, since "Yes" or "In May" means nothing without it.
    follows, contradicted = instruments.entailment(
        [(f"{c.question} {r}", f"{c.question} {c.part}") for c, r in rows]
    )
    implied, disputed = instruments.entailment([(f"{c.question} {c.part}", r) for c, r in rows])
    declines, should_decline = (
        instruments.probability("declines", decline_signals(texts, instruments))
        for texts in (responses, parts)
    )
    lacks, adds, lacks_name, adds_name = np.array([list(map(bool, _differences(c))) for c in compared]).T
    return {
        "follows": follows,
        "contradicted": contradicted,
        "implied": implied,
        "disputed": disputed,
        "cosine": similarity(read, parts, instruments.embedder),
        "recall": [recall(c.part, text, c.question) for c, text in rows],
        "precision": [recall(text, " ".join(c.acceptable), c.question) for c, text in rows],
        "contains": [contains(text, c.part) for c, text in rows],
        # A surname, or the noun that a phrase ends in, is the word that matters most.
        "last_word": [
            contains(text, c.part.split()[-1]) > contains(c.question, c.part.split()[-1]) for c, text in rows
        ],
        "has_numbers": np.array([any(fact.certain for fact in facts(part)) for part in parts]) & ~lacks,
        "lacks_number": lacks,
        "other_number": lacks & adds,
        "lacks_name": lacks_name,
        "other_name": lacks_name & adds_name,
        "declines": (declines - should_decline).clip(0),
        "both_decline": declines * should_decline,
    }


def judge(
    questions: Sequence[str],
    responses: Sequence[str],
    expected: Sequence[Sequence[str]],
    instruments: Instruments,
) -> list[tuple[float, str]]:
    """For each case, the probability that a person would accept the response, and the evidence."""
    expected = [[text for text in texts or () if text and text.strip()] for texts in expected]
    plain = [_plain_verdict(*case) for case in zip(responses, expected, strict=True)]
    rows = [n for n, verdict in enumerate(plain) if not verdict]
    compared = comparisons(
        [questions[n] for n in rows], [responses[n] for n in rows], [expected[n] for n in rows], instruments
    )
    weighed = iter(_weigh(compared, instruments) if compared else ())
    return [verdict or next(weighed) for verdict in plain]


def _plain_verdict(response: str, expected: Sequence[str]) -> tuple[float, str] | None:
    if not response.strip():
        return 0.0, "The response is empty."
    if not expected:
        return 0.0, "The expected response is empty."
    if any(
        text.casefold().rstrip(". ").split() == response.casefold().rstrip(". ").split() for text in expected
    ):
        return 1.0, "The response is the expected response."
    return None


def _weigh(compared: Sequence[Comparison], instruments: Instruments) -> list[tuple[float, str]]:
    measured = signals(compared, instruments)
    phrase, sentence = (instruments.probability(blend, measured) for blend in ("phrase", "sentence"))
    chances = np.where([c.blend == "phrase" for c in compared], phrase, sentence)
    contradicted, declines = np.asarray(measured["contradicted"]) > 0, np.asarray(measured["declines"]) > 0.5
    # The public sets' raters often let a near miss pass. At work, a wrong number or name is a wrong answer.
    differs = np.logical_or(measured["other_number"], measured["other_name"]) & np.less(
        measured["follows"], 1
    )
    disputed = np.greater(measured["contradicted"], 2)
    chances = np.where(differs | disputed, chances.clip(max=_DOUBT), chances)
    # Any two long texts differ in some name or number. It is an error only amid the same wording.
    wrong = disputed | (differs & np.greater(measured["recall"], 0.7))
    best: dict[int, tuple[float, str]] = {}
    for (case, _), group in groupby(range(len(compared)), lambda n: (compared[n].case, compared[n].expected)):
        rows = list(group)
        chance, weakest = _overall(rows, chances, wrong)
        if case not in best or chance > best[case][0]:
            best[case] = chance, _reason(compared[weakest], chance, contradicted[weakest], declines[weakest])
    return list(best.values())


def _overall(rows: list[int], chances: Floats, wrong: NDArray[np.bool_]) -> tuple[float, int]:
    """The chance for a whole expected response, and its weakest part. A part that is wrong decides."""
    weakest = min([n for n in rows if wrong[n]] or rows, key=chances.__getitem__)
    if wrong[weakest] or len(rows) == 1:
        return float(chances[weakest]), weakest
    # People accept a long answer that leaves much out, so carrying a third of the parts comes to one half.
    return float(chances[rows].mean() ** math.log(2, 3)), weakest


def _differences(c: Comparison) -> tuple[list[str], list[str], list[str], list[str]]:
    """The numbers that the response lacks and that it adds, then the same for names."""
    given, allowed = (c.response, c.question), (*c.acceptable, c.question)
    lacks = unmatched(c.part, given)
    kinds = {fact.is_calendar for fact in lacks}
    adds = [fact for fact in unmatched(c.response, allowed) if fact.is_calendar in kinds]
    return (
        list(dict.fromkeys(fact.text for fact in lacks)),
        list(dict.fromkeys(fact.text for fact in adds)),
        unmatched_names(c.part, given),
        unmatched_names(c.response, allowed),
    )


def _reason(c: Comparison, chance: float, contradicted: bool, declines: bool) -> str:
    if chance >= 0.5:
        return f"The response carries the meaning of {quoted(c.expected)}."
    if declines:
        return f"The response declines to answer, where {quoted(c.expected)} was expected."
    lacks, adds, lacks_name, adds_name = _differences(c)
    for missing, instead in ((lacks, adds), (lacks_name, adds_name)):
        if missing and instead:
            return f"The response has {quoted(*instead)} where the expected response has {quoted(*missing)}."
    if contradicted:
        return f"The response contradicts {quoted(c.part)}."
    if lacks or lacks_name:
        return f"The response lacks {quoted(*lacks, *lacks_name)}, from {quoted(c.part)}."
    return f"The response does not say {quoted(min(sentences(c.part), key=lambda s: recall(s, c.response)))}."
