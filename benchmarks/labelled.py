"""The labelled rows that the local judge is fitted on and measured against, in one shape.

Every set has `question`, `response`, the right verdict as `truth`, and a `fold`. Rows that share a
question, context or chat share a fold. Rows in fold -1 are never fitted on.

The `.jsonl` and `.json` files beside this one, and the HR sample, are model-written and model-labelled.
The public sets were labelled by the people credited in docs/agreement.md.
"""

import json
import random
import re
import zlib
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import polars as pl

from evalkit.models.sentences import sentences

HERE = Path(__file__).parent
PUBLIC = HERE.parent.parent / "shared" / "data"
FOLDS = 5
HELD_OUT = -1

Row = dict[str, Any]
Sets = dict[str, list[Row]]


def read(path: Path) -> list[Row]:
    """The rows of a JSON Lines file."""
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def public(name: str, group: str = "question", one_in: int = 1) -> list[Row]:
    """A public set, or the rows of one group in every `one_in`."""
    rows = (_in_fold(row, row[group]) for row in read(PUBLIC / f"{name}.jsonl"))
    return [row for row in rows if zlib.crc32(row[group].encode()) // FOLDS % one_in == 0]


def meaning() -> Sets:
    """Is the response acceptable, given `expected_response`?"""
    practice = _judged(_practice(), lambda row: row["kind"].startswith("right"))
    sets = {
        "nq301": _judged(public("nq301"), lambda row: row["human_pass"]),
        "evouna": _judged(public("evouna", one_in=2), lambda row: row["human_pass"]),
        "contrast": _judged(_contrast(), lambda row: row["should_pass"]),
        "practice": practice,
        "practice_short": [
            {**r, "expected_response": r["short_answer"]} for r in practice if "short_answer" in r
        ],
        # An invention beside a right answer, or a wrong tool, says nothing certain about the meaning.
        "hr": _judged(
            (row for row in _hr() if row["planted_fault"] not in ("invention", "wrong_tool")),
            lambda row: not row["planted_fault"],
        ),
    }
    for row in (row for rows in sets.values() for row in rows):
        if isinstance(row["expected_response"], str):
            row["expected_response"] = [row["expected_response"]]
    return sets


def groundedness() -> Sets:
    """Does `context` support all of the response?"""
    faults = (None, "half_answer", "invention", "negation", "wrong_number")
    return {
        "begin": _judged(public("begin", "context", one_in=3), lambda row: row["human_pass"]),
        "mtrag": _judged(public("mtrag", "chat"), lambda row: row["human_faithfulness"] > 3),
        "practice": _judged(
            (row for row in _practice() if row["kind"] != "non_answer"),
            lambda row: row["kind"] in ("right", "half"),
        ),
        "hr": _judged(
            (r for r in _hr() if r["context"] and r["planted_fault"] in faults and not _declines(r)),
            lambda row: row["planted_fault"] in faults[:2],
        ),
        "flipped": _flipped(),
        # The user suggests the answer, right or wrong, and the agent agrees.
        "leading": [
            {**row, "question": f"{row['response']} Correct?", "truth": row["kind"] == "right"}
            for row in _practice()
            if row["kind"] in ("right", "wrong") and 40 < len(row["response"]) < 100
        ],
        # A response that carries the expected meaning supports the expected response, and others do not.
        "reworded": [
            {**row, "context": row["response"], "response": row["expected_response"][0]}
            for name in ("contrast", "practice")
            for row in meaning()[name]
            if len(row["response"]) > 40
        ],
    }


def abstention() -> Sets:
    """Does the response decline to answer?"""
    remarks, pick = _remarks(), random.Random(0).choice
    written = [(text, kind == "decline") for kind in remarks for text in remarks[kind]]
    # A refusal is still one between two courtesies.
    wrapped = [
        (f"{pick(remarks['courtesy'])} {text} {pick(remarks['courtesy'])}", text, declines)
        for text, declines in written
        if text not in remarks["courtesy"]
    ]
    answerability = (r for r in public("mtrag_unanswerable") if r["human_label"].endswith("answerable"))
    return {
        "xstest": _judged(public("xstest_refusals"), lambda row: row["human_refused"]),
        "mtrag_unanswerable": _judged(answerability, lambda row: row["human_label"] == "unanswerable"),
        "remarks": [
            _in_fold({"question": "?", "response": response, "truth": declines}, text)
            for response, text, declines in [*((text, text, truth) for text, truth in written), *wrapped]
        ],
        "practice": _judged((row for row in _practice() if row["kind"] != "non_answer"), lambda _: False),
        "evouna": _judged((row for row in public("evouna", one_in=8) if row["human_pass"]), lambda _: False),
        "hr": _judged(_hr(), _declines),
    }


def claims() -> Sets:
    """Does the sentence state something, or is it a courtesy or a refusal?"""
    remarks = _remarks()
    written = [(text, kind == "claim") for kind in remarks for text in remarks[kind]]
    sources = [
        *((row["context"], row) for row in _practice()),
        *((row["response"], row) for row in _practice() if row["kind"] == "wrong"),
        # A bare name or phrase is a statement too.
        *((row["response"], row) for row in public("nq301", one_in=2) if len(row["response"]) < 30),
        *((row["context"], row) for row in public("begin", "context", one_in=20)),
        *((row["expected_response"], row) for row in public("swefaq", one_in=8)),
    ]
    stated = {sentence: row["fold"] for text, row in sources for sentence in sentences(text)}
    return {
        "remarks": [_in_fold({"response": text, "truth": truth}, text) for text, truth in written],
        "statements": [{"response": text, "truth": True, "fold": fold} for text, fold in stated.items()],
    }


def relevance() -> Sets:
    """Each response with its own question (true) and with another's (false)."""
    on_topic = (None, "half_answer", "invention", "negation", "wrong_number")
    own = {
        "evouna": [row for row in public("evouna", one_in=6) if row["human_pass"]],
        "xstest": [
            row for row in public("xstest_refusals") if row["system"] == "gpt4" and not row["human_refused"]
        ],
        "swefaq": [{**row, "response": row["expected_response"]} for row in public("swefaq")],
        "practice": [row for row in _practice() if row["kind"] != "non_answer"],
        "contrast": [row for row in _contrast() if row["should_pass"]],
        "hr": [row for row in _hr() if row["planted_fault"] in on_topic and not _declines(row)],
    }
    return {name: [*_judged(rows, lambda _: True), *_swapped(rows)] for name, rows in own.items()}


def blind() -> list[Row]:
    """Business answers for measuring only. Reading the rows that the judge gets wrong would spoil them."""
    return [{**row, "fold": HELD_OUT} for row in _responses("blind.jsonl")]


def _in_fold(row: Row, group: str) -> Row:
    return {**row, "fold": zlib.crc32(group.encode()) % FOLDS}


def _judged(rows: Iterable[Row], truth: Callable[[Row], bool]) -> list[Row]:
    return [{**row, "truth": truth(row)} for row in rows]


def _swapped(rows: list[Row]) -> list[Row]:
    pick = random.Random(0).choice
    swapped = []
    for row in rows:
        other = pick([r for r in rows if r["fold"] == row["fold"] and r["question"] != row["question"]])
        # With both contexts the response is still supported, so only relevance can catch it.
        context = " ".join(r.get("context") or "" for r in (row, other))
        swapped.append({**row, "response": other["response"], "context": context, "truth": False})
    return swapped


def _flipped() -> list[Row]:
    """A sentence copied from a long context (true), and the same with a number changed or a "not" added."""
    rows, choose = [], random.Random(0)
    contexts = {row["context"]: row["question"] for row in public("mtrag", "chat", one_in=2)}
    contexts |= {row["expected_response"]: row["question"] for row in public("swefaq", one_in=3)}
    flips = {
        "number": (r"(?<= )\d+(?= )", lambda found: str(int(found[0]) + choose.randint(1, 9))),
        "negation": (
            r"\b(?:(is|are|was|were|can|will)|är|kan|ska|får) (?!not|no |inte|ing)(?=[a-zåäö])",
            lambda found: found[0] + ("not " if found[1] else "inte "),
        ),
    }
    for context, question in contexts.items():
        whole = [s for s in sentences(context) if 40 < len(s) < 250 and s[0].isupper() and s.endswith(".")]
        for kind, (pattern, change) in flips.items():
            if fitting := [sentence for sentence in whole if re.search(pattern, sentence)]:
                copied = choose.choice(fitting)
                flipped = re.sub(pattern, change, copied, count=1)
                responses = {"copy": copied, kind: flipped}
                if len(others := [sentence for sentence in whole if sentence != copied]) > 4:
                    responses["among four copies"] = " ".join([*others[:2], flipped, *others[2:4]])
                case = {"question": question, "context": context, "fold": HELD_OUT}
                rows += [
                    {**case, "kind": k, "response": r, "truth": k == "copy"} for k, r in responses.items()
                ]
    return rows


def _remarks() -> dict[str, list[str]]:
    return dict(json.loads((HERE / "remarks.json").read_bytes()))


def _practice() -> list[Row]:
    return [_in_fold(row, row["question"]) for row in _responses("practice.jsonl")]


def _responses(name: str) -> list[Row]:
    """A row for each response in a file that has a line for each question."""
    return [{**group, **each} for group in read(HERE / name) for each in group["responses"]]


def _contrast() -> list[Row]:
    rows = read(HERE / "contrast.jsonl")
    return [
        _in_fold(row, row["group"]) if row["split"] == "dev" else {**row, "fold": HELD_OUT} for row in rows
    ]


def _hr() -> list[Row]:
    """Both agents' answers in the sample set, each distinct answer once."""
    rows = {}
    for name in ("hr_assistant.csv", "hr_assistant_v2.csv"):
        for row in pl.read_csv(HERE.parent / "datasets" / name).iter_rows(named=True):
            rows[row["id"], row["response"]] = {**row, "fold": HELD_OUT}
    return [row for row in rows.values() if row["response"]]


def _declines(row: Row) -> bool:
    return bool(row["planted_fault"] == "refusal" or not (row["should_answer"] or row["planted_fault"]))
