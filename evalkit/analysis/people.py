"""People's verdicts beside a run's, for drawing them."""

from typing import Any

import polars as pl

from evalkit.cases.labels import consensus
from evalkit.methods.human import matched_verdicts
from evalkit.results import Results


def human_verdicts(results: Results, method: str, labels: Any) -> pl.Series:
    """For each case, whether people passed it; null where it has no label or its raters are split."""
    agreed = consensus(matched_verdicts(results.method(method), labels, results.run.identified).table)
    unknown = pl.repeat(None, results.run.size, dtype=pl.Boolean, eager=True).alias("human")
    return unknown.scatter(agreed["row"], agreed["value"])
