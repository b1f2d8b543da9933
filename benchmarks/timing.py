"""Timing a call."""

import time
from collections.abc import Callable


def best_seconds(work: Callable[..., object], *arguments: object, repeats: int = 3) -> float:
    """The quickest of several runs, which is the one least disturbed by the rest of the machine."""
    taken = []
    for _ in range(repeats):
        started = time.perf_counter()
        work(*arguments)
        taken.append(time.perf_counter() - started)
    return min(taken)
