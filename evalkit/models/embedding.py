"""Texts as vectors, and how alike two texts are."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from evalkit.models.hub import identity
from evalkit.models.outputs import once_each
from evalkit.models.sentences import sentences

DEFAULT_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

# Beyond about this many characters, one changed sentence no longer shows in a text's vector.
_LONG = 600
_DIFFERENCE_WEIGHT = 1 / 3
_PAIRS_AT_A_TIME = 50_000
_HALF_A_CHARACTER = re.compile("[\ud800-\udfff]")


@runtime_checkable
class Encoder(Protocol):
    """Anything that turns texts into vectors."""

    @property
    def name(self) -> str:
        """Shown in results, and what vectors are cached under. Never holds a secret."""

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """A row for each text, from the whole of it."""


@dataclass(frozen=True)
class _LocalEncoder:
    model: str
    name: str

    def encode(self, texts: Sequence[str]) -> NDArray[np.float32]:
        from evalkit.models.embedder import load

        return load(self.model, self.name)(texts)


def embed(texts: Sequence[str], model: str | Encoder = DEFAULT_MODEL) -> NDArray[np.float32]:
    """A unit vector for each text, however long. Each distinct text is embedded once, and cached.

    `model` is a sentence-transformers model's name or folder, or an `EmbeddingEndpoint`.
    """
    encoder = _LocalEncoder(model, identity(model)) if isinstance(model, str) else model
    whole = [_HALF_A_CHARACTER.sub("\ufffd", text) for text in texts]
    rows = once_each(encoder.name, whole, encoder.encode, "Embedding")
    rows /= np.linalg.norm(rows, axis=1, keepdims=True).clip(min=1e-12)
    return rows


def similarity(
    left: Sequence[str], right: Sequence[str], model: str | Encoder = DEFAULT_MODEL
) -> NDArray[np.float64]:
    """How alike each text of `left` is to the one beside it in `right`: a cosine, clipped to 0-1.

    An empty text scores 0. Where two long texts share sentences word for word, the sentences that they
    do not share count for a third of the score, so that a long common opening cannot hide the ending.
    """
    pairs = list(zip(left, right, strict=True))
    scores = _cosines(pairs, model)
    differences = {n: rest for n, pair in enumerate(pairs) if (rest := _difference(*pair))}
    rows = list(differences)
    scores[rows] -= _DIFFERENCE_WEIGHT * (scores[rows] - _cosines(list(differences.values()), model)).clip(0)
    return scores


def _cosines(pairs: list[tuple[str, str]], model: str | Encoder) -> NDArray[np.float64]:
    scores = np.array([float(a == b and bool(a.strip())) for a, b in pairs])
    unequal = [n for n, (a, b) in enumerate(pairs) if a != b and a.strip() and b.strip()]
    for start in range(0, len(unequal), _PAIRS_AT_A_TIME):
        rows = unequal[start : start + _PAIRS_AT_A_TIME]
        vectors = embed([text for n in rows for text in pairs[n]], model)
        scores[rows] = np.einsum("ij,ij->i", vectors[::2], vectors[1::2]).clip(0, 1)
    return scores


def _difference(left: str, right: str) -> tuple[str, str] | None:
    """What remains of two long texts without the sentences they share, if both have some of each kind."""
    if min(len(left), len(right)) < _LONG:
        return None
    ours, theirs = sentences(left), sentences(right)
    shared = set(ours) & set(theirs)
    rest = " ".join(s for s in ours if s not in shared), " ".join(s for s in theirs if s not in shared)
    return rest if shared and all(rest) else None
