"""Cases as examples, and keeping a case away from the examples that would give its answer away."""

from collections import Counter
from collections.abc import Sequence
from hashlib import blake2b

import numpy as np
import polars as pl
from numpy.typing import NDArray

from evalkit.judges.tasks import Example

_FEWEST_GROUPS = 4


def as_examples(cases: pl.DataFrame) -> list[Example]:
    """Cases in `JUDGED_COLUMNS` as examples that have no grade yet."""
    examples = []
    for question, response, context, expected in cases.select(
        pl.col("question", "response").fill_null(""), pl.col("context").list.join("\n\n"), "expected_response"
    ).iter_rows():
        said = set(response.casefold().split())
        shares = {t: np.mean([w in said for w in t.casefold().split()]) for t in expected or () if t.strip()}
        closest = max(shares, key=shares.__getitem__, default="")
        examples.append(Example(question, response, "", context=context or "", expected_response=closest))
    return examples


def fingerprint(example: Example) -> str:
    """The same for a case and for an example made of it, whatever their spacing."""
    return _hash(example.question, example.response)


def _hash(*texts: str) -> str:
    return blake2b(ascii([text.split() for text in texts]).encode(), digest_size=6).hexdigest()


def groups(examples: Sequence[Example]) -> list[str]:
    """A key shared by the answers to one question in one context, which tell on each other.

    Where that leaves too few groups to split, only copies of one answer share a key.
    """
    answers = [fingerprint(example) for example in examples]
    settings = [_hash(example.question, example.context) for example in examples]
    # Copies of one answer go together, even where their contexts differ.
    first = dict(sorted(zip(answers, settings, strict=True)))
    asked = [first[answer] for answer in answers]
    sizes = Counter(asked)
    return asked if len(sizes) >= _FEWEST_GROUPS and 2 * max(sizes.values()) <= len(asked) else answers


def folds(examples: Sequence[Example], count: int) -> NDArray[np.int64]:
    """Each example's fold: about equal in size, never splitting a group, and the same in any order."""
    keys = groups(examples)
    sizes = [0] * count
    home = {}
    for key, size in sorted(Counter(keys).items(), key=lambda group: (-group[1], group[0])):
        home[key] = sizes.index(min(sizes))
        sizes[home[key]] += size
    return np.array([home[key] for key in keys], np.int64)
