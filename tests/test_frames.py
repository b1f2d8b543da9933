import uuid

import pandas as pd
import polars as pl

import evalkit as ek


def statuses(cases, method):
    return list(ek.evaluate(cases, method).table["status"])


def test_lists_of_numbers_are_several_acceptable_answers():
    cases = pd.DataFrame({"response": ["25", "3"], "expected_response": [[26, 25.0, float("nan")], None]})
    assert statuses(cases, ek.ExactMatch()) == ["pass", "invalid"]


def test_ids_from_a_database_become_text():
    key = uuid.UUID(int=7)
    results = ek.evaluate(pd.DataFrame({"id": [key], "response": ["a"]}), ek.KeywordMatch("a"))
    assert list(results.table["id"]) == [str(key)]


def test_changing_the_frame_afterwards_leaves_the_results_alone():
    cases = pd.DataFrame({"response": ["a"], "n": [1]})
    results = ek.evaluate(cases, ek.KeywordMatch("a"))
    cases.loc[0, "n"] = 99
    assert list(results.cases["n"]) == [1]


def test_a_check_may_set_its_own_index_or_return_one_column():
    cases = pd.DataFrame({"response": ["a", "b"], "ticket": [1, 0]})
    for function in (
        lambda df: df.set_index("ticket")["response"] == "a",
        lambda df: df[["response"]] == "a",
    ):
        assert statuses(cases, ek.Check("c", function)) == ["pass", "fail"]
    selecting = ek.Check("c", lambda df: df.select(pl.col("response") == "a"))
    assert statuses(pl.from_pandas(cases), selecting) == ["pass", "fail"]
