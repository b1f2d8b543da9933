"""Groundedness: does the context support each thing that the response claims?"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from evalkit.judges.local.evidence import excerpts
from evalkit.judges.local.facts import facts, restated, unmatched, unmatched_names
from evalkit.judges.local.instruments import Floats, Instruments, Signals
from evalkit.judges.local.remarks import claim_signals, statements
from evalkit.judges.local.words import contains, quoted, recall
from evalkit.models.embedding import similarity
from evalkit.models.sentences import sentences

_FRAGMENT = 25
# A fail, but not so sure a one that a cascade would keep it from the LLM.
_DOUBT = 0.3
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
    """`chance` is the weakest claim's. `support` is the mean of each claim's, times its shared wording."""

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
    novelty = np.log1p([(1 - recall(c.text, c.context)) * len(c.text) for c in claimed])
    # New wording means more against a context of one sentence, which leaves nothing else to draw on.
    one_source = np.array([len(sentences(c.context[:800])) == 1 for c in claimed])
    # Among many claims, one looks weak by chance more often.
    many = np.log(np.clip([counts[c.case] for c in claimed], 3, 8) / 3)
    return {
        "follows": follows,
        "contradicted": contradicted,
        "cosine": similarity([c.text for c in claimed], [c.evidence for c in claimed], instruments.embedder),
        "copied": [contains(c.evidence, c.text) for c in claimed],
        "has_number": [any(fact.certain for fact in facts(c.text)) for c in claimed],
        "new_number": [bool(unmatched(c.text, (c.context, c.question))) for c in claimed],
        "new_name": [bool(unmatched_names(c.text, (c.context, c.question))) for c in claimed],
        "opinion": [bool(_OPINION.search(c.text)) for c in claimed],
        "novelty": novelty,
        "one_source": one_source,
        "novelty_if_one_source": novelty * one_source,
        "many": many,
        "novelty_if_many": novelty * many,
    }


def judge(
    questions: Sequence[str], responses: Sequence[str], contexts: Sequence[str], instruments: Instruments
) -> list[Grounding]:
    """How well each context supports the response beside it."""
    claimed = claims(questions, responses, contexts, instruments)
    measured = signals(claimed, instruments)
    chances = instruments.probability("supported", measured)
    wording = np.array([recall(c.text, c.context) for c in claimed])
    chances = np.where(_plainly_unsupported(claimed, measured, wording), chances.clip(max=_DOUBT), chances)
    found = []
    for _, group in groupby(range(len(claimed)), lambda n: claimed[n].case):
        rows = list(group)
        weakest = min(rows, key=chances.__getitem__)
        support = np.average(chances[rows] * wording[rows], weights=[len(claimed[n].text) + 1 for n in rows])
        found.append(Grounding(float(chances[weakest]), float(support), _reason(claimed[weakest])))
    return found


def _plainly_unsupported(claimed: Sequence[Claim], measured: Signals, wording: Floats) -> NDArray[np.bool_]:
    """Claims that must not hide among many true ones: a copy with a fact changed, and a pure invention."""
    follows, contradicted, cosine, new_number, copied = (
        np.asarray(measured[name], float)
        for name in ("follows", "contradicted", "cosine", "new_number", "copied")
    )
    flipped = np.array([_negation_flipped(c) for c in claimed], bool)
    altered = (wording > 0.85) & (follows < 0) & ((contradicted > 3) | (new_number > 0))
    invented = (
        (follows < -3) & (cosine < 0.65) & (np.array([recall(c.text, c.evidence) for c in claimed]) < 0.5)
    )
    return np.asarray((flipped | altered | invented) & (copied == 0))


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
