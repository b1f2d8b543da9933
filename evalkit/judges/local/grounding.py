"""Groundedness: does the context support each thing that the response claims?"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import groupby

import numpy as np
from numpy.typing import NDArray

from evalkit.judges.local.evidence import closeness, excerpts
from evalkit.judges.local.facts import facts, restated, unmatched, unmatched_names
from evalkit.judges.local.instruments import Floats, Instruments, Signals
from evalkit.judges.local.questions import as_asked, is_open_question, opens_with_yes_or_no
from evalkit.judges.local.remarks import chances_of_stating, statements
from evalkit.judges.local.words import contains, quoted, recall
from evalkit.models.embedding import similarity
from evalkit.models.sentences import sentences

_FRAGMENT = 25
_NEAREST = 10
# From about this length, a claim names what it is about.
_SELF_CONTAINED = 100
# A fail, but not so sure a one that a cascade would keep it from the LLM.
_DOUBT = 0.3
# A "No." that stands alone answers the question, and negates nothing after it.
_NEGATION = re.compile(
    r"(?:\b(?:not|no(?![.!])|never|inte|ikke|inge[nt]|inga|intet|aldrig|ej)|n['’]t|(?<=can)not)\b(?!,)",
    re.IGNORECASE,
)
_OPINION = re.compile(
    r"\b(?:i|my|me|jag|jeg)\b ?(?:['’]|am|have|had|do|was|love|like|think|know|tycker|synes)|\bmy\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Claim:
    """A sentence of one case's response, and the part of its context that bears on it.

    `text` is what was `written`, with its numbers in the form that the `evidence` gives them. A response's
    first claim `leads`: it is taken as the answer to the question.
    """

    case: int
    written: str
    text: str
    question: str
    context: str
    evidence: str
    leads: bool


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
    states = chances_of_stating(split, instruments)
    kept = [
        (case, text, n == 0)
        for case, each in enumerate(split)
        for n, text in enumerate(_joined([t for t in each if states[t] > 0.5] or each))
    ]
    # A short claim, such as "It is €40", says too little to be looked up without its question.
    sought = [text if len(text) > 60 else f"{questions[case][-200:]} {text}" for case, text, _ in kept]
    # The model is misled by sentences that are beside the point, so it gets no more than a claim needs.
    sizes = [min(2 * len(text), 450) for _, text, _ in kept]
    evidence = excerpts(sought, [contexts[case] for case, _, _ in kept], sizes, instruments.embedder)
    return [
        Claim(case, text, restated(text, found), questions[case], contexts[case], found, leads)
        for (case, text, leads), found in zip(kept, evidence, strict=True)
    ]


def signals(claimed: Sequence[Claim], instruments: Instruments) -> Signals:
    """For the blend "supported"."""
    follows, contradicted = instruments.entailment([_premise_and_hypothesis(c) for c in claimed])
    other_topic, other_number = _borrowed(claimed, instruments)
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
        # Unlike `new_number`, this one is not excused by standing in the question.
        "unsourced_number": [bool(unmatched(c.text, [c.context])) for c in claimed],
        "new_name": [bool(unmatched_names(c.text, (c.context, c.question))) for c in claimed],
        "opinion": [bool(_OPINION.search(c.text)) for c in claimed],
        "other_topic": other_topic,
        "other_number": other_number,
        "novelty": novelty,
        "one_source": one_source,
        "novelty_if_one_source": novelty * one_source,
        "many": many,
        "novelty_if_many": novelty * many,
    }


def _premise_and_hypothesis(claim: Claim) -> tuple[str, str]:
    """A short answer, such as "Up to 40" or "Yes", is supported only if it is so of what was asked about."""
    if not claim.leads or len(claim.text) >= _SELF_CONTAINED or not claim.question.strip():
        return claim.evidence, claim.text
    asked = as_asked(sentences(claim.question)[-1])
    if opens_with_yes_or_no(claim.text):
        return claim.evidence, f"{asked} {claim.text}" if len(claim.text) < _FRAGMENT else claim.text
    # The model reads best with the question on both sides. But it would take what a question suggests for
    # evidence, and pass an agent that only agrees or echoes.
    if is_open_question(asked) and recall(claim.text, asked) < 0.5:
        return f"{asked} {claim.evidence}", f"{asked} {claim.text}"
    return claim.evidence, claim.text


def _borrowed(claimed: Sequence[Claim], instruments: Instruments) -> tuple[Floats, Floats]:
    """A true fact in the wrong place, such as one product's price given for another.

    For a leading claim: how much less the sentence that it draws on has to do with the question than the
    context's best does. Then the same for the sentences that hold its numbers.
    """
    rows = [n for n, c in enumerate(claimed) if c.leads]
    leading = [claimed[n] for n in rows]
    contexts = [c.context for c in leading]
    to_question = closeness([c.question for c in leading], contexts, instruments.embedder)
    to_claim = closeness([c.text for c in leading], contexts, instruments.embedder)
    topic, number = np.zeros((2, len(claimed)))
    for n, c, asked, said in zip(rows, leading, to_question, to_claim, strict=True):
        best, nearest = max(asked.values()), nlargest(_NEAREST, said, key=said.__getitem__)
        topic[n] = (best - asked[nearest[0]]) * max(1 - len(c.text) / _SELF_CONTAINED, 0)
        for fact in unmatched(c.text, [c.question]):
            holding = [asked[piece] for piece in nearest if fact not in unmatched(c.text, [piece])]
            number[n] = max(number[n], best - max(holding, default=best))
    return topic, number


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
    follows, contradicted, cosine, new_number, copied, many = (
        np.asarray(measured[name], float)
        for name in ("follows", "contradicted", "cosine", "new_number", "copied", "many")
    )
    flipped = np.array([_negation_flipped(c) for c in claimed], bool)
    altered = (wording > 0.85) & (follows < 0) & ((contradicted > 3) | (new_number > 0))
    is_new = np.array([recall(c.text, c.evidence) for c in claimed]) < 0.5
    # A short response often rewords its source freely, so there the topic itself must be new.
    invented = (follows < -3) & (cosine < np.where(many > 0, 0.65, 0.4)) & is_new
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
    # A clause that the claim leaves out takes its negation with it.
    kept = " ".join(part for part in source.split(", ") if recall(_NEGATION.sub("", part), bare_text) > 0.5)
    return is_copy and len(_NEGATION.findall(kept)) != len(_NEGATION.findall(text))


def _reason(claim: Claim) -> str:
    reason, known = f"The context does not support {quoted(claim.written)}.", (claim.context, claim.question)
    if new := [fact.text for fact in unmatched(claim.text, known)] or unmatched_names(claim.text, known):
        reason += f" It has no {quoted(*dict.fromkeys(new))}."
    if recall(claim.text, closest := _closest(claim)) > 0.4:
        reason += f" It says {quoted(closest)}."
    return reason
