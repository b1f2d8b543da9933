"""Test sets of any size, cut from real answers, with no two rows alike."""

import json
import random
import re
from functools import cache
from pathlib import Path

import pandas as pd

PUBLIC = Path(__file__).parents[2] / "shared" / "data"
_TOOLS = ["search", "lookup", "book", "cancel", "pay", "notify"]
# Letter-for-letter stand-ins, which keep the statistics of real words.
_CYRILLIC = str.maketrans(
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ",
    "абцдефгхийклмнопярстувшжызАБЦДЕФГХИЙКЛМНОПЯРСТУВШЖЫЗ",
)


@cache
def _text() -> str:
    files = ["evouna", "mtrag", "xstest_refusals", "summeval_op"]
    lines = (line for name in files for line in (PUBLIC / f"{name}.jsonl").read_bytes().splitlines())
    return " ".join(json.loads(line)["response"] for line in lines)


def answers(rows: int, characters: int = 300, *, cyrillic: bool = False, seed: int = 0) -> pd.DataFrame:
    """Cases with five keywords each, seven in ten of them from the response itself."""
    pick = random.Random(seed)
    text = _text().translate(_CYRILLIC) if cyrillic else _text()
    word = re.compile(r"[^\W\d_]{4,}")
    words = word.findall(text)
    cases = []
    for number in range(rows):
        start = text.index(" ", pick.randrange(len(text) - 2 * characters)) + 1
        response = f"{text[start : start + characters - 9]} #{number:07}"
        own = word.findall(response) or words
        cases.append(
            {
                "question": f"Question {number}?",
                "response": response,
                "expected_response": response if number % 3 == 0 else response[:-1] + ".",
                "keywords": [pick.choice(own if pick.random() < 0.7 else words) for _ in range(5)],
            }
        )
    return pd.DataFrame(cases)


def with_tools_and_topics(cases: pd.DataFrame, seed: int = 0) -> pd.DataFrame:
    pick = random.Random(seed)
    return cases.assign(
        topic=[f"topic {pick.randrange(12)}" for _ in cases.index],
        expected_tools=[pick.sample(_TOOLS, 2) for _ in cases.index],
        tools_used=[pick.choices(_TOOLS, k=5) for _ in cases.index],
    )
