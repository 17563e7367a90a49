import pytest
from hypothesis import given
from hypothesis import strategies as st

from eartune.text.phrases import Phrases
from eartune.text.spoken import spoken_form


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("Her HbA1c was 6.5%.", "Her H B A one C was six point five percent."),
        ("1 mg or 2.5mg/kg/day", "one milligram or two point five milligrams per kilogram per day"),
        ("A 5-mg tablet for 5-10 days", "a five milligram tablet for five to ten days"),
        ("BP 120/80 mmHg", "B P one hundred twenty over eighty millimeters of mercury"),
        ("-5 °C, 1 1/2 cups, 3/4", "minus five degrees Celsius, one and one half cups, three quarters"),
        ("$1,204.50 or $0.01", "one thousand two hundred four dollars and fifty cents or one cent"),
        ("$3.5 million, £20k, 1 €", "three point five million dollars, twenty thousand pounds, one euro"),
        ("the 21st and the 102nd", "the twenty first and the one hundred second"),
        ("March 3rd, 2021 at 3:05 pm", "March third, twenty twenty one at three oh five P M"),
        ("2024-01-09 at 9:00", "January ninth, twenty twenty four at nine o'clock"),
        ("on the 4th of July 1976", "on the fourth of July, nineteen seventy six"),
        ("01/02/2024", "one two twenty twenty four"),
        (
            "the 1990s, 1999, 1999 mg",
            "the nineteen nineties, nineteen ninety nine, " + "one thousand nine hundred ninety nine milligrams",
        ),
        ("zip 15217, code 007, 10000 cars", "zip one five two one seven, code zero zero seven, ten thousand cars"),
        ("(412) 555-0199", "four one two, five five five, zero one nine nine"),
        ("COPD, NASA, COVID-19, mRNA, B12, MRIs", "C O P D, nasa, covid nineteen, M R N A, B twelve, M R I's"),
        ("Dr. McDonald: type II, IV fluids, R&D", "Doctor McDonald: type two, I V fluids, R and D"),
        ("jo.b@acme.com", "jo dot b at acme dot com"),
        ("rubout d a v i d", "rubout D A V I D"),
        ("Am I a dog? A dog needs vitamin A daily.", "Am I a dog? a dog needs vitamin A daily."),
        ("THE QUICK FOX IS A DOG", "the quick fox is a dog"),
    ],
)
def test_english(written, spoken):
    assert spoken_form(written) == spoken


def test_pronunciations_come_first_and_match_whole_words():
    listed = Phrases(
        {"Xeljanz": "zel jans", "Xeljanz XR": "zel jans extended", "US": "ultrasound", "B12": "b 12"}.items()
    )
    said = spoken_form("xeljanz, Xeljanz XR, a US for us, B12 and B120", pronunciations=listed)
    assert said == "zel jans, zel jans extended, a ultrasound for us, b 12 and B one two zero"


def test_other_languages_get_only_the_pronunciations():
    assert spoken_form("3,5 mg HbA1c", "de", Phrases([("HbA1c", "Ha Be A eins Ce")])) == "3,5 mg Ha Be A eins Ce"


@given(st.lists(st.sampled_from([*"0129.,-/:$% A", "٣", "th", "mg", "May ", "pm", "1984", "9" * 40]), max_size=12))
def test_no_digit_is_left_for_the_voice_to_guess(pieces):
    assert not any(map(str.isdecimal, spoken_form("".join(pieces))))
