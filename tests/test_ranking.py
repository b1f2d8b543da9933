import numpy as np
import polars as pl
import pytest
from sample_results import HOSTILE

import evalkit as ek


def run_of(passes, column="system", **more):
    """`passes` maps each system to whether it got each question right; None is an error."""
    rows = [
        {
            "id": f"{system}-{n}",
            column: system,
            "question": f"Question {n}?",
            "response": "right" if is_right else "wrong",
            "error": "Timed out" if is_right is None else None,
        }
        for system, answers in passes.items()
        for n, is_right in enumerate(answers)
    ]
    return ek.evaluate(
        pl.from_dicts(rows, infer_schema_length=None).with_columns(**more), ek.KeywordMatch("right")
    )


def ranks(results, by="system"):
    return ek.rank(results, "keyword_match", by=by)[:, :4].rows()


def test_pairing_separates_systems_whose_own_intervals_overlap():
    results = run_of({name: np.arange(100) < right for name, right in {"c": 55, "a": 70, "b": 69}.items()})
    table = ek.rank(results, "keyword_match", by="system")
    assert table[:, :4].rows() == [("a", 1, 1, 2), ("b", 2, 1, 2), ("c", 3, 3, 3)]
    assert table["ci_high"][2] > table["ci_low"][0]
    assert table["pass_rate"].to_list() == [0.7, 0.69, 0.55]


def test_equal_systems_are_rarely_told_apart():
    random = np.random.default_rng(0)
    runs = (run_of({name: random.random(60) < 0.6 for name in "abcde"}) for _ in range(60))
    assert sum(any(best > 1 for _, _, best, _ in ranks(results)) for results in runs) <= 4


def test_a_conversation_counts_once():
    passes = {"a": [True] * 24, "b": [False] * 12 + [True] * 12}
    assert ranks(run_of(passes))[0] == ("a", 1, 1, 1)
    chat = pl.format("{} {}", "system", pl.int_range(pl.len()) // 12)
    assert ranks(run_of(passes, conversation_id=chat))[0] == ("a", 1, 1, 2)


def test_a_system_with_nothing_scored_has_no_rank_and_any_column_name_serves():
    passes = {"down": [None] * 20, HOSTILE: [True] * 20, None: [False] * 20}
    for column in ("rank", "method", "status", "*"):
        assert ranks(run_of(passes, column), column) == [
            (HOSTILE, 1, 1, 2),
            (None, 2, 2, 3),
            ("down", None, 1, 3),
        ]


@pytest.mark.parametrize(
    ("by", "message"), [("topic", "no column"), ("question", "in common"), ("same", "2 to 50 systems")]
)
def test_what_cannot_be_ranked_is_refused(by, message):
    with pytest.raises(ek.SetupError, match=message):
        ranks(run_of({"a": [True, False], "b": [True, True]}, same=1), by)
