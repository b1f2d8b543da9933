"""Frames as they come out of real work, and features used together."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest

import evalkit as ek


def statuses(results):
    return list(results.table["status"])


def test_typed_cells_read_as_a_person_would_write_them():
    for typed, written in (
        (datetime(2026, 3, 1), "2026-03-01"),
        (datetime(2026, 3, 1, 9, 30), "2026-03-01 09:30:00"),
        (timedelta(hours=2), "2:00:00"),
        ("é".encode(), "é"),
    ):
        cases = pd.DataFrame({"response": [written], "expected_response": [typed], "keywords": [typed]})
        assert statuses(ek.evaluate(cases, [ek.ExactMatch(), ek.KeywordMatch()])) == ["pass", "pass"]


def test_nan_that_pads_a_list_is_no_keyword():
    spread = pd.DataFrame({"first": ["days", "days"], "second": pd.Series([25, np.nan], dtype=object)})
    cases = pd.DataFrame({"response": ["25 days", "some days"], "keywords": spread.to_numpy().tolist()})
    assert statuses(ek.evaluate(cases, ek.KeywordMatch())) == ["pass", "pass"]


@pytest.mark.parametrize("name", ["*", "^a.*$", "status", "score", "row", "cluster", "history", "verdict"])
def test_a_column_of_any_name_is_checked_grouped_and_exported(name, tmp_path):
    cases = pd.DataFrame({"response": ["a", "b"], "expected_response": "a", "answers": "x", name: ["u", "v"]})
    results = ek.evaluate(cases, [ek.ExactMatch(), ek.Check("is_v", lambda df: df[name] == "v")])
    summary = results.summary(by=name)
    assert list(zip(summary[name], summary["passed"], strict=True)) == [
        ("u", 1),
        ("v", 0),
        ("u", 0),
        ("v", 1),
    ]
    for file in (tmp_path / "out.xlsx", tmp_path / "out.csv"):
        results.export(file)
        assert list(ek.read_cases(file).iloc[:, 4]) == ["u", "v"]


def test_bytes_are_exported_to_json_as_text(tmp_path):
    cases = pl.DataFrame({"response": ["a"], "expected_response": ["a"], "raw": [b"body"]})
    ek.evaluate(cases, ek.ExactMatch()).export(tmp_path / "out.jsonl")
    assert list(ek.read_cases(tmp_path / "out.jsonl")["raw"]) == ["body"]


def test_the_wide_view_can_be_scored_again_and_again():
    cases = pd.DataFrame({"response": ["pass", "25 days"], "keywords": ["days", "days"]})
    for _ in range(4):
        results = ek.evaluate(cases, [ek.KeywordMatch(), ek.KeywordMatch(name="keywords")])
        assert statuses(results) == ["fail", "fail", "pass", "pass"]
        cases = results.wide(reasons=True)
    assert list(cases["keywords_status"]) == list(cases["keyword_match"]) == ["fail", "pass"]


def test_a_gate_on_no_method_is_refused():
    results = ek.evaluate(pd.DataFrame({"response": ["a"], "expected_response": ["b"]}), ek.ExactMatch())
    with pytest.raises(ek.SetupError, match="names no method"):
        results.assert_passing({})


def test_options_taken_from_a_frame_are_saved(tmp_path):
    cases = pd.DataFrame({"response": ["a"], "expected_response": ["A"]})
    ek.evaluate(cases, ek.ExactMatch(case_sensitive=np.False_)).save(tmp_path)
    assert ek.Results.load(tmp_path).method("exact_match").case_sensitive is False


def test_a_rule_that_could_move_nothing_is_refused(tmp_path):
    @dataclass(frozen=True)
    class Long(ek.Method):
        least: int = 3
        name: str = field(default="long", kw_only=True)
        needs = ("response",)
        rule = "least"

        def score(self, cases, scoring):
            return cases.select(score=pl.col("response").str.len_chars())

        def passes(self):
            return pl.col("score") >= self.least

    cases = pd.DataFrame({"response": ["ab"]})
    assert statuses(ek.evaluate(cases, Long()).with_rules(long=1)) == ["pass"]
    for stored in (ek.evaluate(cases, Long(), save_to=tmp_path), ek.Results.load(tmp_path)):
        with pytest.raises(ek.SetupError, match="no rule to set"):
            stored.with_rules(long=1)


def test_a_check_sees_a_lazy_frames_own_headers():
    check = ek.Check("is_a", lambda df: df["answer"] == "a")
    assert statuses(ek.evaluate(pl.LazyFrame({"answer": ["a", "b"]}), check)) == ["pass", "fail"]


def test_a_dry_run_takes_a_dask_frame():
    cases = dd.from_pandas(pd.DataFrame({"response": ["a", "b"], "expected_response": ["a", None]}), 2)
    assert len(ek.dry_run(cases, ek.ExactMatch()).invalid) == 1


def test_one_endless_conversation_gets_its_ids():
    # Joining each turn's earlier questions would take 45 GB here.
    cases = pl.DataFrame({"question": ["q" * 100] * 30_000, "response": "a", "conversation_id": "n/a"})
    ids = ek.evaluate(cases, ek.KeywordMatch(["a"])).table["id"]
    assert ids.n_unique() == cases.height
    assert ids[:3].equals(ek.evaluate(cases[:3], ek.KeywordMatch(["a"])).table["id"])


def test_an_agents_unknown_tools_stay_unknown_in_a_whole_chat():
    chats = pd.DataFrame({"messages": [[{"role": "user", "content": "Hi"}]], "expected_tools": [[]]})
    silent = ek.run_agent(chats, lambda question: "Hello")
    told = ek.run_agent(chats, lambda question: {"response": "Hello", "tools_used": []})
    assert [statuses(ek.evaluate(answers, ek.ToolUse())) for answers in (silent, told)] == [
        ["invalid"],
        ["pass"],
    ]


@pytest.mark.parametrize("gap", [np.nan, pd.NA])
def test_an_empty_cell_that_an_agent_returns_is_missing(gap):
    replies = {"a": gap, "b": {"response": "Yes", "context": gap, "tools_used": gap, "error": gap}}
    answers = ek.run_agent(pl.DataFrame({"question": ["a", "b"]}), lambda question: replies[question])
    assert answers["response"][0] is None and "returned None" in answers["error"][0]
    assert answers.select("response", "context", "tools_used", "error").row(1) == ("Yes", None, None, None)


def test_an_empty_suite_file_is_refused(tmp_path):
    (tmp_path / "suite.toml").touch()
    with pytest.raises(ek.SetupError, match="is empty"):
        ek.Suite.load(tmp_path / "suite.toml")


def test_a_rubrics_version_may_be_quoted(tmp_path):
    file = tmp_path / "rubric.toml"
    ek.Rubric("kind", "Is kind.", dict.fromkeys(range(1, 6), "Text"), version=2).save(file)
    file.write_text(file.read_text().replace("version = 2", 'version = "2"'))
    assert ek.Rubric.load(file).version == 2


def test_a_rubric_file_given_as_a_suite_is_named_as_one(datasets):
    with pytest.raises(ek.SetupError, match=r"Rubric\.load"):
        ek.Suite.load(next(path for path in datasets.glob("*.toml") if "[grades]" in path.read_text()))


@pytest.mark.parametrize("place", [0, 2])
def test_a_data_row_that_spells_column_names_is_not_the_header(place, tmp_path):
    rows = ["Why?,So.,Low,Pay,Done"] * 2
    rows.insert(place, "How?,Thus.,Critical,Query,Error")
    (tmp_path / "cases.csv").write_text("\n".join(["question,response,priority,kind,state", *rows]))
    assert list(ek.read_cases(tmp_path / "cases.csv")["question"]) == [row[:4] for row in rows]


def test_a_json_key_may_look_like_a_pattern(tmp_path):
    (tmp_path / "cases.jsonl").write_text('{"question": "Why?", "^q.*$": 1, "*": 2}')
    assert ek.read_cases(tmp_path / "cases.jsonl").iloc[0].tolist() == ["Why?", "1", "2"]


@pytest.mark.parametrize(
    "cell",
    ['["a b", 25]', "['a b', 25, nan]", "[np.str_('a b'), np.int64(25)]", "['a b' '25' None]", ["a b", 25]],
)
def test_lists_as_python_prints_them(cell):
    cases = pd.DataFrame({"response": ["25"], "expected_response": [cell], "keywords": [cell]})
    read = ek.evaluate(cases, ek.ExactMatch()).cases
    assert read["expected_response"][0] == read["keywords"][0] == ["a b", "25"]


def test_a_comma_inside_a_bracketed_number_does_not_split_it():
    assert ek.KeywordMatch("[1,500; 2,000]").keywords == ("1,500", "2,000")


def test_an_expected_list_of_numbers_is_one_answer():
    cases = pd.DataFrame({"response": ["1", "[1, 2]"], "expected_response": "[1, 2]"})
    assert statuses(ek.evaluate(cases, ek.ExactMatch())) == ["fail", "pass"]


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "content": np.nan, "tool_calls": [{"name": "clock", "arguments": ""}]},
        {"role": "assistant", "tool_calls": np.nan, "function_call": {"name": "clock", "arguments": "{}"}},
        {"role": "model", "tool_calls": [{"tool": "clock", "tool_input": {}}]},
    ],
)
def test_tool_calls_as_logs_hold_them(reply):
    chat = [
        {"role": "user", "content": "Time?", "tool_calls": np.nan},
        reply,
        {"role": "model", "content": "Noon"},
    ]
    strict = ek.ToolUse([{"name": "clock", "arguments": {}}], allow_extra=False, compare_arguments=True)
    results = ek.evaluate(pd.DataFrame({"messages": [chat]}), strict)
    assert (statuses(results), results.cases["response"][0]) == (["pass"], "Noon")


def test_a_custom_tests_outcomes_are_read_as_typed():
    custom = ek.Custom("tone", "Is it kind?", passing={"Kind": "Warm"}, failing={"Curt": "Short"})
    assert list(custom.with_rule({"Curt": "Pass", "Kind": "No"}).passing) == ["Curt"]
    assert list(custom.with_rule({"passing": "Curt"}).passing) == ["Curt"]
    with pytest.raises(ek.SetupError, match="perhaps"):
        custom.with_rule({"Curt": "perhaps"})


def test_examples_from_a_sheet_keep_their_marks():
    rows = [
        {"question": "Q", "response": "A", "grade": grade, "good": good}
        for grade, good in (("2", "No"), (4.0, np.nan), (np.int64(5), np.True_))
    ]
    rubric = ek.Rubric("kind", "Is kind.", dict.fromkeys(range(1, 6), "Text"), examples=rows)
    assert [(example.grade, example.good) for example in rubric.examples] == [
        (2, False),
        (4, None),
        (5, True),
    ]


def test_a_conversation_whose_turns_choose_different_methods_gets_one_verdict():
    turns = {
        "conversation_id": ["a", "a", "b", "b"],
        "test_type": ["ExactMatch", "KeywordMatch"] * 2,
        "critical": [True, True, True, False],
        "response": ["yes", "no"] * 2,
        "expected_response": "yes",
    }
    verdicts = ek.evaluate(pl.DataFrame(turns)).conversations().filter(method="overall")
    assert verdicts.select("conversation_id", "status", "turns").rows() == [
        ("a", "fail", 2),
        ("b", "pass", 2),
    ]


def test_labels_may_stand_in_the_only_column_named_for_a_human():
    sheet = pd.DataFrame({"id": ["a"], "human_pass": [False], "human_reasoning": ["Wrong year"]})
    assert ek.read_labels(sheet).iloc[0].tolist() == ["a", False, "Wrong year"]


def test_rubrics_may_be_given_as_files(scripted_server, tmp_path):
    ek.Rubric("kind", "Is kind.", dict.fromkeys(range(1, 6), "Text")).save(tmp_path / "kind.toml")
    cases = pd.DataFrame({"question": ["Q"], "response": ["A"], "rubric": ["kind"]})
    results = ek.evaluate(cases, rubrics=[tmp_path / "kind.toml"], judge=scripted_server().judge())
    assert (list(results.methods), statuses(results)) == (["kind"], ["pass"])
