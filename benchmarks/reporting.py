"""Comparing and reporting, from 300 to 100,000 cases: `python benchmarks/reporting.py`."""

import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

import evalkit as ek

DATASETS = Path(__file__).parents[1] / "datasets"


def scored(file: str, size: int) -> ek.Results:
    """The sample cases repeated, with a random score in place of a model's."""
    sample = pl.read_csv(DATASETS / file, infer_schema=False)
    cases = sample[np.arange(size) % sample.height].with_columns(
        id=pl.int_range(size).cast(pl.String), likeness=np.random.default_rng(len(file)).beta(5, 2, size)
    )
    likeness = ek.Check("score", lambda df: df["likeness"], threshold=0.7)
    return ek.evaluate(cases, [likeness, ek.KeywordMatch(), ek.ToolUse(), ek.ExactMatch()])


def seconds(action, *arguments) -> str:
    """The best of three."""
    times = []
    for _ in range(3):
        started = time.perf_counter()
        action(*arguments)
        times.append(time.perf_counter() - started)
    return f"{min(times):.2f} s"


def main() -> None:
    print("| Cases | Compare | HTML report | Notebook report |\n|---|---|---|---|")
    with TemporaryDirectory() as folder:
        for size in (300, 10_000, 100_000):
            before, after = scored("hr_assistant.csv", size), scored("hr_assistant_v2.csv", size)
            cells = [f"{size:,}", seconds(lambda *runs: repr(ek.compare(*runs)), before, after)]
            for path in (Path(folder, "report.html"), Path(folder, "report.ipynb")):
                cells.append(f"{seconds(ek.report, after, path)}, {path.stat().st_size / 1e6:.2f} MB")
            print(f"| {' | '.join(cells)} |")
    print(
        f"\n`evalkit --help`: {seconds(subprocess.check_output, [sys.executable, '-m', 'evalkit', '--help'])}"
    )


if __name__ == "__main__":
    main()
