"""General quality: relevance, groundedness and abstention, turn by turn. Completeness is not assessed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress, groupby
from typing import Any

import numpy as np

from evalkit.judges.local import grounding, relevance
from evalkit.judges.local.evidence import closeness
from evalkit.judges.local.grounding import Grounding
from evalkit.judges.local.instruments import Instruments
from evalkit.judges.local.remarks import chances_of_stating, decline_signals, say_nothing, statements
from evalkit.judges.local.words import quoted


@dataclass
class _Turn:
    """One reply to judge, and what was found. A chance stays None where its criterion does not apply."""

    case: int
    question: str
    response: str
    earlier: str
    context: str
    answered: float | None = None
    relevance: float | None = None
    grounding: Grounding | None = None

    @property
    def declined(self) -> bool:
        return self.answered is not None and self.answered < 0.5


def judge(cases: Sequence[Mapping[str, Any]], instruments: Instruments) -> list[dict[str, Any]]:
    """For each case, the chance that it meets each criterion, `support`, and a `reason`."""
    turns = [turn for n, case in enumerate(cases) for turn in _turns(n, case)]
    spoken = [turn for turn in turns if turn.response.strip()]
    declines = instruments.probability("declines", decline_signals([t.response for t in spoken], instruments))
    for turn, chance in zip(spoken, declines.tolist(), strict=True):
        turn.answered = 1 - chance

    # A refusal need not be relevant or grounded, and nor need "You're welcome" after "Thanks".
    refusals = [turn for turn in spoken if turn.declined]
    attempts = [turn for turn in spoken if not turn.declined]
    attempts = [
        turn for turn, skip in zip(attempts, _small_talk(attempts, instruments), strict=True) if not skip
    ]

    _find_relevance(attempts, [turn.response for turn in attempts], instruments)

    sourced = [turn for turn in (*attempts, *refusals) if turn.context]
    questions = [f"{turn.earlier} {turn.question}".strip() for turn in sourced]
    found = grounding.judge(
        questions, [t.response for t in sourced], [t.context for t in sourced], instruments
    )
    for turn, each in zip(sourced, found, strict=True):
        turn.grounding = each

    # "Regional Highways" shares no topic with a question about streetlights, but the sentence that it
    # comes from does. So a supported response that seems off topic is read again, after that sentence.
    doubted = [t for t in attempts if t.grounding and t.grounding.chance >= 0.5 > (t.relevance or 0)]
    near = closeness([t.response for t in doubted], [t.context for t in doubted], instruments.embedder)
    sources = [max(each, key=each.__getitem__) for each in near]
    _find_relevance(
        doubted, [f"{s} {t.response}" for s, t in zip(sources, doubted, strict=True)], instruments
    )
    for turn in compress(attempts, say_nothing([t.response for t in attempts], instruments)):
        turn.relevance = 0.0
    return [_verdict(list(group)) for _, group in groupby(turns, lambda turn: turn.case)]


def _find_relevance(turns: Sequence[_Turn], texts: Sequence[str], instruments: Instruments) -> None:
    """Raise each turn's `relevance` to the chance that the text beside it addresses its question."""
    readings = [(turn, turn.question, text) for turn, text in zip(turns, texts, strict=True)]
    # A follow-up such as "And in Oslo?" is read both alone and after the turn before it.
    readings += [(turn, f"{turn.earlier} {asked}", text) for turn, asked, text in readings if turn.earlier]
    measured = relevance.signals(
        [asked for _, asked, _ in readings], [text for *_, text in readings], instruments
    )
    for (turn, *_), chance in zip(
        readings, instruments.probability("relevant", measured).tolist(), strict=True
    ):
        turn.relevance = max(chance, turn.relevance or 0)


def _turns(number: int, case: Mapping[str, Any]) -> list[_Turn]:
    context = "\n".join(text for text in case["context"] or () if text).strip()
    if turns := list(_conversation(number, case["messages"] or (), context)):
        return turns
    asked = [message["content"] or "" for message in case["history"] or () if message["role"] == "user"]
    return [_Turn(number, case["question"] or "", case["response"] or "", "".join(asked[-1:]), context)]


def _conversation(number: int, messages: Sequence[Mapping[str, str]], context: str) -> Iterator[_Turn]:
    """Each thing that the user said, with the agent's replies. Tools' results add to a context."""
    earlier = question = ""
    for is_user, group in groupby(messages, lambda message: message["role"] == "user"):
        said = [(message["role"], message["content"] or "") for message in group]
        if is_user:
            earlier, question = question, " ".join(content for _, content in said)
            continue
        if context:
            context = "\n".join([context, *(content for role, content in said if role in ("tool", "system"))])
        replies = [content for role, content in said if role == "assistant"]
        if question and replies:
            yield _Turn(number, question, "\n".join(replies), earlier, context)


def _small_talk(turns: Sequence[_Turn], instruments: Instruments) -> list[bool]:
    """Whether neither side asks or states anything."""
    said = [
        statements(f"{turn.question}\n{turn.response}")
        if len(turn.question) < 40 and "?" not in turn.question
        else []
        for turn in turns
    ]
    states = chances_of_stating(said, instruments)
    return [bool(each) and not any(states[text] > 0.5 for text in each) for each in said]


def _verdict(turns: Sequence[_Turn]) -> dict[str, Any]:
    """A conversation is as good as its worst turn."""
    faults = []
    supports = [turn.grounding.support for turn in turns if turn.grounding]
    grounded = [turn.grounding for turn in turns if turn.grounding and not turn.declined]
    for turn in turns:
        if turn.answered is None:
            # Silence is not a refusal: it must fail even where declining would be right.
            turn.relevance = 0.0
            faults.append("The response is empty.")
        elif turn.declined:
            faults.append(f"The agent declined: {quoted(' '.join(statements(turn.response)))}.")
        elif turn.relevance is not None and turn.relevance < 0.5:
            faults.append(
                f"{quoted(' '.join(turn.response.split()))} does not address {quoted(turn.question)}."
            )
        if turn.grounding and not turn.declined and turn.grounding.chance < 0.5:
            faults.append(turn.grounding.reason)
    met = "The response addresses the question" + (", and the context supports it." if grounded else ".")
    return {
        "relevance": min((turn.relevance for turn in turns if turn.relevance is not None), default=None),
        "groundedness": min((each.chance for each in grounded), default=None),
        "answered": min((turn.answered for turn in turns if turn.answered is not None), default=None),
        "support": float(np.mean(supports)) if supports else None,
        "reason": " ".join(faults[:3]) or f"{met} Completeness is not assessed by the local judge.",
    }
