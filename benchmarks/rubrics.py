"""How well the local judge learns a rubric: `python -m benchmarks.rubrics`.

Each round takes the grades of a few whole groups, goes through `align`, `refine` and `evaluate` as a user
would, and scores the result on the other groups. A round in which the judge refuses counts as kappa 0.
"""

import random
from collections.abc import Iterator

import numpy as np
import polars as pl
from sklearn.metrics import cohen_kappa_score

import evalkit as ek
from benchmarks.labelled import HERE, PUBLIC

ROUNDS = 16
TEXTS = ("id", "question", "response", "context", "expected_response")
# The local judge reads only the examples.
DRAFT = ek.Rubric("learnt", "What the raters graded.", {grade: f"Grade {grade}." for grade in range(1, 6)})


def learn(rows: pl.DataFrame, group: str, size: int, rounds: int = ROUNDS) -> str:
    """Weighted kappa on unseen groups, from about `size` of the grades in `value`."""
    kappas, refusals = [], 0
    names = rows[group].unique().sort().to_list()
    for seed in range(rounds):
        chosen = random.Random(seed).sample(names, round(size * len(names) / rows.height))
        graded, unseen = rows.filter(pl.col(group).is_in(chosen)), rows.filter(~pl.col(group).is_in(chosen))
        texts = [name for name in TEXTS if name in rows]
        alignment = ek.align(graded.select(texts), DRAFT, graded.select("id", "value"))
        refusals += bool(alignment.refusal)
        if alignment.refusal:
            kappas.append(0)
            continue
        given = ek.evaluate(unseen.select(texts), [ek.refine(alignment).rubric]).table["score"]
        kappas.append(
            cohen_kappa_score(given.cast(int), unseen["value"], weights="quadratic", labels=range(1, 6))
        )
    refused = f"; refused in {refusals} of {rounds}" if refusals else ""
    return f"weighted kappa {np.mean(kappas):.2f} (rounds {min(kappas):.2f}-{max(kappas):.2f}){refused}"


def between_raters(grades: pl.Series) -> str:
    """One rater against the rounded mean of the others."""
    table = np.array(grades.to_list())
    others = [np.delete(table, n, 1).mean(1).round() for n in range(table.shape[1])]
    kappas = [cohen_kappa_score(table[:, n], rest, weights="quadratic") for n, rest in enumerate(others)]
    return f"one rater against the others {np.mean(kappas):.2f}"


def learnt_rubrics() -> Iterator[tuple[str, int, str, str]]:
    """Lines of the agreement table: what, rows, evalkit's figure, and a reference."""
    summaries = pl.read_ndjson(PUBLIC / "summeval_op.jsonl")
    for criterion in ("aspect_coverage", "faithfulness", "coherence"):
        rows = summaries.with_columns(value=pl.col(f"human_{criterion}").round().cast(int))
        title = f"Rubric learnt from 52 grades, SummEval-OP {criterion.replace('_', ' ')}"
        yield title, rows.height, learn(rows, "product_id", 52), between_raters(rows[f"raters_{criterion}"])
    answers = pl.read_ndjson(PUBLIC / "mtrag.jsonl")
    for criterion in ("faithfulness", "completeness"):
        rows = answers.with_columns(value=pl.col(f"human_{criterion}").round().cast(int))
        yield f"Rubric learnt from 50 grades, MTRAG {criterion}", rows.height, learn(rows, "chat", 50), ""
    samples = HERE.parent / "datasets"
    rows = pl.read_csv(samples / "hr_assistant.csv").join(
        pl.read_csv(samples / "helpful_grades.csv"), on="id"
    )
    yield "Rubric learnt from 30 grades, HR sample*", rows.height, learn(rows, "id", 30), ""


def main() -> None:
    """Print the lines as a table."""
    for line in learnt_rubrics():
        print("| " + " | ".join(map(str, line)) + " |", flush=True)


if __name__ == "__main__":
    main()
