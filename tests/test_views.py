import html
import re

import polars as pl
import pytest
from driving import text_of
from hypothesis import given
from hypothesis import strategies as st
from sample_results import GRADES, HOSTILE, every_method, hostile_results, scored

import evalkit as ek
from evalkit.reports.redaction import without_responses
from evalkit.views import case_card, cases_at, scored_cases
from evalkit.views.marking import difference_spans, keyword_spans, marked
from evalkit.views.rendering import score_text

CHAT = [
    {"role": "user", "content": "Where is my order?"},
    {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": '{"q": "SECRET"}'}}]},
    {"role": "tool", "content": "SECRET depot"},
    {"role": "assistant", "content": "SECRET: it ships today."},
]


def card(methods, row=0, redacted=False, **columns):
    results = scored({"question": ["Why?"]} | columns, methods)
    return case_card(scored_cases(without_responses(results) if redacted else results, [row])[0])


def inside(tag, markup):
    return [html.unescape(text) for text in re.findall(rf"<{tag}[^>]*>([^<]*)</{tag}>", markup)]


def test_found_and_forbidden_keywords_are_marked_as_the_method_read_them():
    method = ek.KeywordMatch(["cat", "can't  go", "dog", "a.b"], forbidden=["never"])
    shown = card([method], response=["A CAT can’t\ngo to a concatenation of dogs, axb, never."])
    assert inside("mark", shown) == ["CAT", "can’t\ngo", "never"]
    assert '<mark class="ek-fail">never' in shown and 'ek-fail">dog<' in shown


def test_differences_are_marked_against_the_closest_expected_text():
    shown = card(
        [ek.ExactMatch()], response=["It is 32 days."], expected_response=[["No.", "It is 30 days."]]
    )
    assert (inside("ins", shown), inside("del", shown)) == (["32"], ["30"])


def test_an_invisible_difference_is_spelled_out():
    assert inside("ins", card([ek.ExactMatch()], response=["o\u200bk"], expected_response=["ok"])) == [
        "o‹U+200B›k"
    ]


@given(st.text("ab <&'é日", max_size=30), st.text("ab <&'é日", max_size=30))
def test_marking_never_changes_the_text_and_what_is_unmarked_is_shared(response, expected):
    ours, theirs, _ = difference_spans(response, expected)
    spans = ours + keyword_spans(response, ["a", "b <"], "found", case_sensitive=False)
    assert html.unescape(re.sub("<[^>]*>", "", marked(response, spans))) == response
    if ours:
        left, right = (
            re.sub(r"<(ins|del)>.*?</\1>", "", marked(*p)) for p in ((response, ours), (expected, theirs))
        )
        assert left == right


def test_hostile_text_stays_text_and_a_cut_is_stated():
    first, long = map(case_card, scored_cases(hostile_results(), [0, 1]))
    assert "<script" not in first and "<b>x" not in first and "\x1b" not in first
    assert HOSTILE in text_of(first)
    assert "40,000 more characters" in long


def test_a_criterion_that_was_not_assessed_says_so():
    assert "groundedness not assessed" in card([ek.GeneralQuality()], response=["Because."])


def test_turns_show_the_earlier_turns_of_their_own_conversation():
    turns = {"conversation_id": ["a", "b", None, "a"], "question": list("1234"), "response": list("wxyz")}
    cases = cases_at(scored(turns, [ek.KeywordMatch(["z"])]).run.identified, [3, 2, 1])
    assert re.findall(r'data-role="(\w+)"', case_card(cases[0])) == ["user", "assistant"] * 2
    assert "User 1 Agent w User 4 Agent z" in text_of(case_card(cases[0]))
    assert [case.fields["history"] for case in cases[1:]] == [None, None]
    assert "ek-verdicts" not in case_card(cases[0])


def test_a_whole_conversation_is_a_chat():
    shown = card([ek.KeywordMatch(["today", "order"])], messages=[CHAT])
    assert re.findall(r'data-role="(\w+)"', shown) == ["user", "tool_call", "tool", "assistant"]
    assert inside("mark", shown) == ["today"]


@pytest.mark.parametrize(
    "said",
    [
        {"messages": [CHAT]},
        {"response": ["SECRET"], "tools_used": ["SECRET"], "draft": ["SECRET"]},
        {"response": pl.Series([None], dtype=pl.String), "tools_used": ["a"], "error": ["SECRET"]},
    ],
)
def test_responses_can_be_left_out_with_all_that_quotes_them(said):
    columns = {"expected_response": ["x"], "keywords": ["x"], "expected_tools": ["x"], **said}
    assert "SECRET" in card(every_method(), **columns)
    assert "SECRET" not in card(every_method(), redacted=True, **columns)


def test_a_near_miss_is_not_rounded_up_to_the_threshold():
    assert list(map(score_text, [0.69996, 0.7, 49.99, 100.0, 0.0])) == ["0.699", "0.7", "49.9", "100", "0"]


def test_a_rubric_shows_its_grades_as_text():
    shown = ek.Rubric("tone", HOSTILE, GRADES | {1: HOSTILE}, passing_grade=3)._repr_html_()
    assert "Strong 4 Good" in text_of(shown) and "Passes from grade 3" in shown
    assert text_of(shown).count(HOSTILE) == 2 and "<script>" not in shown
