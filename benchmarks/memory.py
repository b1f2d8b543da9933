"""Peak memory of large runs, on Linux: `python -m benchmarks.memory`. Each step has a new process."""

import re
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq

import evalkit as ek
from benchmarks.inputs import answers

METHODS = [ek.ExactMatch(), ek.KeywordMatch(mode="any", name="any"), ek.KeywordMatch(name="all")]
MILLIONS = 8


def gigabytes(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1e6


def measured(work: Callable[[], object]) -> tuple[float, float]:
    """The seconds that `work` takes, and the most memory that it adds."""
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak so far.
    before, started = gigabytes("VmRSS"), time.perf_counter()
    work()
    return time.perf_counter() - started, gigabytes("VmHWM") - before


def in_memory(folder: Path) -> tuple[float, float]:
    cases = answers(1_000_000)
    taken = measured(lambda: ek.evaluate(cases, METHODS).summary())
    table = pl.from_pandas(cases)
    with pq.ParquetWriter(folder / "log.parquet", table.head().to_arrow().schema) as log:
        for million in range(MILLIONS):
            numbered = table.with_columns(pl.col("question", "response") + f" {million}")
            log.write_table(numbered.to_arrow(), row_group_size=50_000)
    return taken


def in_batches(folder: Path) -> tuple[float, float]:
    return measured(partial(ek.evaluate, folder / "log.parquet", METHODS, save_to=folder / "run"))


def tuned(folder: Path) -> tuple[float, float]:
    return measured(lambda: ek.Results.load(folder / "run").with_rules(all="any").summary())


def main() -> None:
    steps = {
        "1 million cases in pandas, to a summary": in_memory,
        f"{MILLIONS} million in a Parquet file, to a saved run": in_batches,
        "Load that run, change a rule, summarise": tuned,
    }
    print("| Three text checks | Seconds | Peak GB added |\n|---|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name, step in steps.items():
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                seconds, added = process.submit(step, Path(folder)).result()
            print(f"| {name} | {seconds:.1f} | {added:.2f} |", flush=True)


if __name__ == "__main__":
    main()
