import pytest
from hypothesis import given
from hypothesis import strategies as st

from evalkit.judges.local.facts import facts, restated, unmatched, unmatched_names
from evalkit.judges.local.words import contains, recall


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("1,500 kr", "1 500 kr"),
        ("1.500 kr.", "1500 kr"),
        ("11,5 dagar", "11.5 days"),
        ("two hundred and fifty", "250"),
        ("twenty-five", "femogtyve"),
        ("tvåtusenfemhundra", "2.5k"),
        ("1.2 million", "1,200,000"),
        ("two weeks", "14 dagar"),
        ("to uger", "14 days"),
        ("18 months", "ett och ett halvt år"),
        ("half an hour", "30 minutter"),
        ("4 pm", "kl. 16.00"),
        ("11:30 pm", "23:30"),
        ("2027-09-01", "September 1st, 2027"),
        ("den 3. juni", "3/6"),
        ("on Fridays", "på fredag"),
    ],
)
def test_a_fact_matches_itself_in_another_form(one, other):
    assert facts(one)
    assert unmatched(one, [other]) == unmatched(other, [one]) == []


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("25 days", "52 days"),
        ("90 days", "90 weeks"),
        ("€1,500", "€15,000"),
        ("4 pm", "5 pm"),
        ("14 March", "14 May"),
        ("on Monday", "on Tuesday"),
        ("two bags", "up to 23 kg"),
        ("Det er fire uger", "Det er to uger"),
    ],
)
def test_a_changed_fact_does_not_match(one, other):
    assert unmatched(one, [other])


@pytest.mark.parametrize(
    "text", ["You may go to the fire exit.", "1. Open it\n2. Close it [3]", "Ett bra val", "often"]
)
def test_ordinary_words_and_list_markers_are_no_facts(text):
    assert unmatched(text, [""]) == []


def test_numbers_are_restated_only_where_they_agree():
    assert (
        restated("You have 24 months and five tries.", "Two years, 3 tries")
        == "You have Two years and five tries."
    )


def test_names_match_across_inflection():
    assert unmatched_names("Ask Priya Nair in Göteborg.", ["Göteborgs kontor: Priya Shah"]) == ["Nair"]


def test_containment_is_by_whole_words():
    assert contains("It is in São Paulo!", "sao paulo")
    assert not contains("It is 125.", "25")
    assert not contains("anything", "?")


@given(
    st.lists(
        st.sampled_from(
            [
                *"01/.,:- kı",
                "İ",
                "ſ",
                "pm",
                " a ",
                "en",
                "may",
                "FİVE",
                "ſix",
                "half",
                " days",
                "٣",
                "²",
                "9" * 400,
            ]
        )
    ).map("".join)
)
def test_any_text_agrees_with_itself(text):
    assert unmatched(text, [text]) == []
    assert recall(text, text) in (0, 1)
    restated(text, text)
