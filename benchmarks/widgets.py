"""How long a widget takes to answer a control with 100,000 cases: `python -m benchmarks.widgets`.

Times are the kernel's, from the control's new value to the last HTML being ready to send.
"""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import ipywidgets as ui
import numpy as np
import polars as pl

import evalkit as ek

CASES = 100_000
ROUNDS = 15


def large_results() -> tuple[Any, pl.DataFrame]:
    """The sample cases repeated, with a continuous score in place of a model's, and 2,000 labels."""
    sample = pl.read_csv(Path(__file__).parents[1] / "datasets" / "hr_assistant.csv", infer_schema=False)
    random = np.random.default_rng(0)
    cases = sample[np.arange(CASES) % sample.height].with_columns(
        id=pl.int_range(CASES).cast(pl.String), likeness=random.beta(5, 2, CASES)
    )
    likeness = ek.Check("score", lambda df: df["likeness"], threshold=0.7)
    results = ek.evaluate(cases, [likeness, ek.KeywordMatch(), ek.ToolUse(), ek.ExactMatch()])
    labels = cases.head(2000).select("id", value=pl.col("likeness") + random.normal(0, 0.1, 2000) > 0.7)
    return results, labels


def parts(widget: ui.Widget) -> Iterator[ui.Widget]:
    yield widget
    for child in getattr(widget, "children", ()):
        yield from parts(child)


def setter(widget: ui.Widget, description: str, *values: object) -> Callable[[int], None]:
    control = next(part for part in parts(widget) if getattr(part, "description", "") == description)
    return lambda n: setattr(control, "value", values[n % len(values)])


def measure(action: Callable[[int], object], widget: ui.Widget | None = None) -> str:
    """The median time, and the HTML that one action sends."""
    sent: list[int] = []
    for part in parts(widget) if widget else ():
        if isinstance(part, ui.HTML):
            part.observe(lambda change: sent.append(len(change.new.encode())), "value")
    times = []
    for n in range(ROUNDS):
        started = time.perf_counter()
        action(n)
        times.append(time.perf_counter() - started)
    return f"{statistics.median(times) * 1000:.0f} ms | " + (
        f"{sum(sent) / ROUNDS / 1000:.0f} kB" if sent else ""
    )


def main() -> None:
    results, labels = large_results()
    tuner, labelled = ek.widgets.Tuner(results), ek.widgets.Tuner(results, labels)
    explorer = ek.widgets.Explorer(results)
    thresholds = [round(0.4 + 0.03 * n, 2) for n in range(ROUNDS)]
    turn = next(part for part in parts(explorer) if getattr(part, "description", "") == "Next")
    actions = {
        "Rule change and summary": (lambda n: results.with_rules(score=thresholds[n]).summary(), None),
        "Tuner: open": (lambda n: ek.widgets.Tuner(results), None),
        "Tuner: move the slider": (setter(tuner, "Threshold", *thresholds), tuner),
        "Tuner: move the slider, with labels": (setter(labelled, "Threshold", *thresholds), labelled),
        "Tuner: keywords any or all": (setter(tuner, "Keywords needed", "any", "all"), tuner),
        "Tuner: match case, which searches again": (setter(tuner, "Case sensitive", True, False), tuner),
        "Explorer: open": (lambda n: ek.widgets.Explorer(results), None),
        "Explorer: next page": (lambda n: turn.click(), explorer),
        "Explorer: filter by status": (setter(explorer, "Status", "fail", "all"), explorer),
        "Explorer: search all text": (setter(explorer, "Search", "pension", "parental leave"), explorer),
    }
    print(f"| With {CASES:,} cases | Median of {ROUNDS} | HTML sent |\n|---|---|---|")
    for name, (action, widget) in actions.items():
        print(f"| {name} | {measure(action, widget)} |")


if __name__ == "__main__":
    main()
