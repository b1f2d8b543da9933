from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from graded import RUBRIC, graded_cases, grading, right
from scipy.stats import binomtest

import evalkit as ek


def simulated(share, sensitivity, specificity, n, size, runs=1, turns=1):
    """`runs` test sets side by side, told apart by `run`, each with `n` labels."""
    random = np.random.default_rng(0)
    good = np.repeat(random.random(runs * size // turns) < share, turns)
    judged = np.where(good, random.random(len(good)) < sensitivity, random.random(len(good)) > specificity)
    rows = pl.DataFrame({"id": range(len(good)), "response": "x", "judged": judged, "value": good})
    rows = rows.with_columns(run=pl.col("id") // size, lot=random.random(len(good)))
    if turns > 1:
        rows = rows.with_columns(conversation_id=pl.col("id") // turns)
    results = ek.evaluate(rows, [ek.Check("judge", lambda frame: frame["judged"])])
    return results, rows.filter(pl.col("lot").rank().over("run") <= n).select("id", "value")


@pytest.mark.parametrize(
    ("share", "sensitivity", "specificity", "n", "turns"),
    [
        (0.7, 0.9, 0.6, 30, 1),
        (0.9, 0.95, 0.5, 30, 1),
        (0.5, 0.97, 0.97, 30, 1),
        (0.3, 0.6, 0.6, 100, 1),
        (0.6, 0.7, 0.99, 15, 1),
        (0.7, 0.9, 0.8, 60, 5),
    ],
)
def test_the_interval_covers_peoples_pass_rate(share, sensitivity, specificity, n, turns):
    results, labels = simulated(share, sensitivity, specificity, n, 200, runs=500, turns=turns)
    summary = results.summary("run", labels=labels)
    assert ((summary["ci_low"] <= share) & (share <= summary["ci_high"])).mean() >= 0.92
    assert summary["pass_rate"].mean() == pytest.approx(share, abs=0.015)


def test_a_good_judge_narrows_the_interval_of_the_labels_alone():
    results, labels = simulated(0.6, 0.97, 0.85, 100, 3000)
    row = results.summary(labels=labels).row(0, named=True)
    low, high = binomtest(labels["value"].sum(), 100).proportion_ci(method="wilson")
    assert row["ci_high"] - row["ci_low"] < 0.75 * (high - low)
    assert (row["judged_pass_rate"], row["labelled"]) == (results.summary()["pass_rate"][0], 100)


def test_labelling_everything_gives_peoples_own_rate():
    results, labels = simulated(0.6, 0.8, 0.6, 50, 50)
    exact = binomtest(labels["value"].sum(), 50)
    figures = results.summary(labels=labels).select("pass_rate", "ci_low", "ci_high").row(0)
    assert figures == pytest.approx((exact.statistic, *exact.proportion_ci(method="wilson")))


def test_only_random_labels_count():
    results, labels = simulated(0.6, 0.8, 0.6, 80, 300)
    chosen = labels[40:].with_columns(value=False, sampling=pl.lit("informative"))
    mixed = pl.concat([labels[:40], chosen], how="diagonal")
    assert results.summary(labels=mixed).equals(results.summary(labels=labels[:40]))
    with pytest.raises(ek.SetupError, match=r"at least 10 labels .* at random, and there are 0"):
        results.summary(labels=chosen)


def test_labels_of_the_failures_alone_are_refused():
    results, labels = simulated(0.6, 0.8, 0.6, 80, 300)
    with pytest.raises(ek.SetupError, match="no random sample"):
        results.summary(labels=labels.join(results.failures(), on=pl.col("id").cast(str), how="semi"))


def test_grades_correct_only_the_rubric_and_not_by_its_own_examples(scripted_server):
    cases, labels = graded_cases()
    rubric = replace(RUBRIC, examples=[ek.Example("Question <0>?", "Answer <0>.", 1)])
    judge = scripted_server(grading(lambda n, _: min(right(n) + 1, 5))).judge()
    results = ek.evaluate(cases, [rubric, ek.KeywordMatch(keywords=["answer"])], judge=judge)
    summary = results.summary(labels=labels)
    assert summary["labelled"].to_list() == [39, 0]
    assert summary["judged_pass_rate"].to_list() == [0.6, 1]
    assert summary["pass_rate"].to_list() == pytest.approx([0.4, 1], abs=0.01)
    with pytest.raises(ek.SetupError, match="a whole grade from 1 to 5"):
        results.summary(labels=labels.with_columns(pl.col("value") + 1))
