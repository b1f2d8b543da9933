"""Finding the few sentences of a long text that bear on a claim. The whole text is searched."""

from collections.abc import Sequence

import numpy as np

from evalkit.judges.local.words import trigrams
from evalkit.models.embedding import embed
from evalkit.models.sentences import sentences

_CANDIDATES = 30


def excerpts(
    claims: Sequence[str], sources: Sequence[str], size: int | Sequence[int], embedder: str
) -> list[str]:
    """For each claim, the closest sentences of its source, in their own order: two, or enough for `size`."""
    sizes = [size] * len(claims) if isinstance(size, int) else size
    wanted: dict[str, list[int]] = {}
    for n, source in enumerate(sources):
        if len(source.strip()) > sizes[n]:
            wanted.setdefault(source, []).append(n)
    pieces = {source: list(dict.fromkeys(sentences(source))) for source in wanted}
    texts = [
        text for source, rows in wanted.items() for text in (*pieces[source], *(claims[n] for n in rows))
    ]
    vectors = dict(zip(texts, embed(texts, embedder), strict=True))
    found = list(sources)
    for source, rows in wanted.items():
        matrix = np.array([vectors[piece] for piece in pieces[source]])
        for n in rows:
            found[n] = _choose(claims[n], pieces[source], (matrix @ vectors[claims[n]]).tolist(), sizes[n])
    return found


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
