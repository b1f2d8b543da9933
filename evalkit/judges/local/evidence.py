"""Finding the few sentences of a long text that bear on a claim. The whole text is searched."""

from collections.abc import Iterator, Sequence

import numpy as np

from evalkit.judges.local.words import recall, trigrams
from evalkit.models.embedding import embed
from evalkit.models.sentences import sentences

_CANDIDATES = 30


def excerpts(
    claims: Sequence[str], sources: Sequence[str], size: int | Sequence[int], embedder: str
) -> list[str]:
    """For each claim, the closest sentences of its source, in their own order: two, or enough for `size`."""
    sizes = [size] * len(claims) if isinstance(size, int) else size
    rows = [n for n, source in enumerate(sources) if len(source.strip()) > sizes[n]]
    searched = _search([claims[n] for n in rows], [sources[n] for n in rows], embedder)
    found = list(sources)
    for n, cosines in zip(rows, searched, strict=True):
        found[n] = _choose(claims[n], list(cosines), list(cosines.values()), sizes[n])
    return found


def closeness(texts: Sequence[str], sources: Sequence[str], embedder: str) -> Iterator[dict[str, float]]:
    """For each text, how close each sentence of its source is to it, in meaning and in wording."""
    for text, cosines in zip(texts, _search(texts, sources, embedder), strict=True):
        yield {piece: cosine / 2 + recall(text, piece) for piece, cosine in cosines.items()}


def _search(texts: Sequence[str], sources: Sequence[str], embedder: str) -> Iterator[dict[str, float]]:
    """For each text, its cosine with each sentence of its source. One at a time, as a source may be long."""
    pieces = {source: list(dict.fromkeys(sentences(source))) or [source] for source in dict.fromkeys(sources)}
    every = [*texts, *(piece for each in pieces.values() for piece in each)]
    vectors = dict(zip(every, embed(every, embedder), strict=True))
    matrices = {source: np.array([vectors[piece] for piece in each]) for source, each in pieces.items()}
    for text, source in zip(texts, sources, strict=True):
        yield dict(zip(pieces[source], (matrices[source] @ vectors[text]).tolist(), strict=True))


def _choose(claim: str, pieces: list[str], cosines: list[float], size: int) -> str:
    """Each pick is the piece closest in meaning that also adds most of the claim's remaining wording."""
    left, total = set(trigrams(claim)), len(trigrams(claim)) or 1
    chosen: list[int] = []

    def merit(n: int) -> float:
        # A neighbour often holds what a chosen sentence's "it" or "they" refers to.
        beside = n + 1 in chosen or n - 1 in chosen
        return cosines[n] / 2 + len(left & trigrams(pieces[n])) / total + 0.1 * beside

    candidates = sorted(range(len(pieces)), key=merit)[-_CANDIDATES:]
    while candidates and (size > 0 or len(chosen) < 2):
        best = max(candidates, key=merit)
        chosen.append(best)
        candidates.remove(best)
        left -= trigrams(pieces[best])
        size -= len(pieces[best]) + 1
    return " ".join(pieces[n] for n in sorted(chosen))
