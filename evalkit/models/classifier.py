"""Running a DeBERTa or XLM-RoBERTa classifier over pairs of texts."""

from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch.nn import functional

from evalkit.models.hub import model_folder, reading
from evalkit.models.precision import fastest
from evalkit.models.transformer import Transformer


@lru_cache(maxsize=4)
def load(model: str, identity: str) -> Callable[[Sequence[tuple[str, str]]], NDArray[np.float32]]:
    """The model, loaded once per process, and again if its `identity` has changed."""
    folder = model_folder(model)
    with reading(model, folder):
        transformer = Transformer(folder, fastest())
        deberta = transformer.config["model_type"] == "deberta-v2"
        names = ("pooler.dense", "classifier") if deberta else ("classifier.dense", "classifier.out_proj")
        hidden, output = (
            [transformer.weight(f"{name}.{part}").float().cpu() for part in ("weight", "bias")]
            for name in names
        )
    if not deberta:  # Callers send passages that fit. DeBERTa, with its relative positions, has no limit.
        transformer.tokenizer.enable_truncation(512)

    def classify(pairs: Sequence[tuple[str, str]]) -> NDArray[np.float32]:
        ids = [pair.ids for pair in transformer.tokenizer.encode_batch_fast(list(pairs))]
        pooled = functional.linear(transformer(ids, lambda tokens: tokens[:, 0]), *hidden)
        return functional.linear(functional.gelu(pooled) if deberta else torch.tanh(pooled), *output).numpy()

    return classify
