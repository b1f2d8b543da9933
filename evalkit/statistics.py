"""Intervals for pass rates, as expressions, so that any number of groups costs one pass."""

from statistics import NormalDist

import polars as pl

Z95 = NormalDist().inv_cdf(0.975)


def wilson(rate: pl.Expr, n: pl.Expr) -> tuple[pl.Expr, pl.Expr]:
    """Wilson's 95% interval. The normal one covers only 78% at n = 30 and a true rate of 0.95."""
    weight = Z95**2 / n
    centre = (rate + weight / 2) / (1 + weight)
    margin = Z95 * (rate * (1 - rate) / n + weight / (4 * n)).sqrt() / (1 + weight)
    # Rounding must not leave a rate of 0 or 1 outside its own interval.
    return (centre - margin).clip(0, rate), (centre + margin).clip(rate, 1)


def effective_size(passed: pl.Expr, scored: pl.Expr) -> pl.Expr:
    """How many independent cases a set of clusters is worth, given each cluster's counts.

    A conversation's turns, or a case's repeats, tend to pass or fail together. The result lies between
    that of clusters which always do, and the number of rows.
    """
    n, clusters = scored.sum(), (scored > 0).sum()
    rate = passed.sum() / n
    variance = ((passed - rate * scored) ** 2).sum() / n**2 * clusters / (clusters - 1)
    # That variance is itself a guess from few clusters: widen it as Student's t widens the normal.
    variance *= (1 + (Z95**2 + 1) / (4 * (clusters - 1))) ** 2
    fewest = n**2 / (scored**2).sum()
    # With no passes, no failures or one cluster, the data cannot show how alike a cluster's rows are.
    return (rate * (1 - rate) / variance).fill_nan(fewest).clip(fewest, n)


def wilson_interval(rate: float, n: float) -> tuple[float, float]:
    """`wilson` for one rate."""
    low, high = wilson(pl.lit(float(rate)), pl.lit(float(n)))
    return pl.select(low=low, high=high).row(0)
