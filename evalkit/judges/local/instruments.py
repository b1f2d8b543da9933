"""What the local judge measures with: three open models, and the weights that blend their signals."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from evalkit.models.embedding import DEFAULT_MODEL
from evalkit.models.pairs import classify

WEIGHTS_FILE = Path(__file__).with_name("weights.json")

Floats = NDArray[np.float64]
# By name, a number (or, for an embedding, a row of numbers) for each thing that is being judged.
Signals = Mapping[str, ArrayLike]
# By blend, its "bias" and a weight for each of its signals.
Weights = Mapping[str, Mapping[str, Any]]


@cache
def _shipped() -> Weights:
    weights: Weights = json.loads(WEIGHTS_FILE.read_bytes())
    return weights


@dataclass(frozen=True)
class Instruments:
    """Models by name or folder. `benchmarks/refit.py` writes the weights."""

    embedder: str = DEFAULT_MODEL
    entailer: str = "MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7"
    ranker: str = "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1"
    weights: Weights = field(default_factory=_shipped, repr=False)

    def probability(self, blend: str, signals: Signals) -> Floats:
        """The logistic blend of the signals."""
        weights = self.weights[blend]
        terms = [
            np.dot(np.asarray(values, float), weights[name])
            for name, values in signals.items()
            if np.size(values)
        ]
        return (
            np.asarray(1 / (1 + np.exp(-weights["bias"] - np.sum(terms, axis=0)))) if terms else np.zeros(0)
        )

    def entailment(self, pairs: Sequence[tuple[str, str]]) -> tuple[Floats, Floats]:
        """For each premise and hypothesis, the log-odds that it follows and that it is contradicted."""
        logits = classify(pairs, self.entailer, "Reading").astype(float).reshape(-1, 3)
        follows, neutral, contradicted = logits.T
        return follows - np.logaddexp(neutral, contradicted), contradicted - np.logaddexp(follows, neutral)
