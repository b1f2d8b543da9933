"""Groundedness: does the context support each thing that the response claims?"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from evalkit.judges.local.evidence import excerpts
from evalkit.judges.local.facts import restated, unmatched, unmatched_names
from evalkit.judges.local.instruments import Instruments, Signals
from evalkit.judges.local.remarks import claim_signals, statements
from evalkit.judges.local.words import contains, quoted, recall
from evalkit.models.sentences import sentences

_FRAGMENT = 25
_NEGATION = re.compile(
    r"(?:\b(?:not|no|never|inte|ikke|inge[nt]|inga|intet|aldrig|ej)|n['’]t|(?<=can)not)\b(?!,)", re.IGNORECASE
)
_OPINION = re.compile(
    r"\b(?:i|my|me|jag|jeg)\b ?(?:['’]|am|have|had|do|was|love|like|think|know|tycker|synes)|\bmy\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Claim:
    """A sentence of one case's response, and the part of its context that bears on it.

    `text` is what was `written`, with its numbers in the form that the `evidence` gives them.
    """

    case: int
    written: str
    text: str
    question: str
    context: str
    evidence: str


@dataclass(frozen=True)
class Grounding:
    """`chance` is that of the least supported claim; `support` is the mean over the whole response."""

    chance: float
    support: float
    reason: str


def claims(
    questions: Sequence[str], responses: Sequence[str], contexts: Sequence[str], instruments: Instruments
) -> list[Claim]:
    """The sentences that need support. Greetings and offers of more help need none."""
    split = [list(dict.fromkeys(statements(response))) or [response[:400]] for response in responses]
    texts = [text for each in split for text in each]
    states = dict(
        zip(texts, instruments.probability("claims", claim_signals(texts, instruments)) > 0.5, strict=True)
    )
    kept = [
        (case, text)
        for case, each in enumerate(split)
        for text in _joined([t for t in each if states[t]] or each)
    ]
    # A short claim, such as "It is €40", says too little to be looked up without its question.
    sought = [text if len(text) > 60 else f"{questions[case][-200:]} {text}" for case, text in kept]
    # The model is misled by sentences that are beside the point, so it gets no more than a claim needs.
    sizes = [min(2 * len(text), 450) for _, text in kept]
    evidence = excerpts(sought, [contexts[case] for case, _ in kept], sizes, instruments.embedder)
    return [
        Claim(case, text, restated(text, found), questions[case], contexts[case], found)
        for (case, text), found in zip(kept, evidence, strict=True)
    ]


def signals(claimed: Sequence[Claim], instruments: Instruments) -> Signals:
    """For the blend "supported"."""
    follows, contradicted = instruments.entailment([(c.evidence, c.text) for c in claimed])
    counts = Counter(c.case for c in claimed)
    return {
        "follows": follows,
        "contradicted": contradicted,
        # Capped, because a near copy with one word changed is no better supported than a paraphrase.
        "wording": [min(recall(c.text, f"{c.context} {c.question}"), 0.85) for c in claimed],
        "copied": [contains(c.evidence, c.text) for c in claimed],
        "negation_flipped": [_negation_flipped(c) for c in claimed],
        "new_number": [bool(unmatched(c.text, (c.context, c.question))) for c in claimed],
        "new_name": [bool(unmatched_names(c.text, (c.context, c.question))) for c in claimed],
        "opinion": [bool(_OPINION.search(c.text)) for c in claimed],
        # Among many claims, one looks weak by chance more often.
        "among_many": np.log([min(counts[c.case], 8) for c in claimed]),
    }


def judge(
    questions: Sequence[str], responses: Sequence[str], contexts: Sequence[str], instruments: Instruments
) -> list[Grounding]:
    """How well each context supports the response beside it."""
    claimed = claims(questions, responses, contexts, instruments)
    chances = instruments.probability("supported", signals(claimed, instruments))
    found = []
    for _, group in groupby(range(len(claimed)), lambda n: claimed[n].case):
        rows = list(group)
        weakest = min(rows, key=chances.__getitem__)
        support = np.average(chances[rows], weights=[len(claimed[n].text) + 1 for n in rows])
        found.append(Grounding(float(chances[weakest]), float(support), _reason(claimed[weakest])))
    return found


def _joined(texts: Sequence[str]) -> list[str]:
    """A fragment such as "No." or "You can." is read together with the sentence after it."""
    joined: list[str] = []
    for text in texts:
        if joined and len(joined[-1]) < _FRAGMENT:
            joined[-1] += " " + text
        else:
            joined.append(text)
    return joined


def _closest(claim: Claim) -> str:
    return max(sentences(claim.evidence), key=lambda sentence: recall(claim.text, sentence), default="")


def _negation_flipped(claim: Claim) -> bool:
    """Whether the claim copies a sentence of the context, but with a "not" put in or taken out."""
    source, text = _closest(claim), claim.text
    bare_source, bare_text = _NEGATION.sub("", source), _NEGATION.sub("", text)
    is_copy = recall(bare_text, bare_source) > 0.9 and recall(bare_source, bare_text) > 0.7
    return is_copy and len(_NEGATION.findall(source)) != len(_NEGATION.findall(text))


def _reason(claim: Claim) -> str:
    reason, known = f"The context does not support {quoted(claim.written)}.", (claim.context, claim.question)
    if new := [fact.text for fact in unmatched(claim.text, known)] or unmatched_names(claim.text, known):
        reason += f" It has no {quoted(*dict.fromkeys(new))}."
    if recall(claim.text, closest := _closest(claim)) > 0.4:
        reason += f" It says {quoted(closest)}."
    return reason
