"""Models that read two texts together: does one entail the other, does one answer the other."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from evalkit.models.hub import identity
from evalkit.models.outputs import once_each


def classify(pairs: Sequence[tuple[str, str]], model: str, description: str) -> NDArray[np.float32]:
    """The model's logits for each pair. Each distinct pair is run once, and cached."""
    name = identity(model)

    def compute(some: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        from evalkit.models.classifier import load

        return load(model, name)(some)

    return once_each(name, pairs, compute, description)
