import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers.models.whisper.english_normalizer import EnglishTextNormalizer
from whisper_normalizer.basic import BasicTextNormalizer

from eartune.core.errors import UsageError
from eartune.text.normalizers import get_normalizer


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("Hello,   World!", "hello world"),
        ("It’s twenty-one.", "it's twenty one"),
        ("“¿Qué?”\u00a0dijo\n", "qué dijo"),
        ("İstanbul", "istanbul"),
        ("ΟΔΟΣ.", "οδος"),
        ("ＡＢＣ１２３。", "abc123"),
        ("ﬁne co\u00adop", "fine coop"),
        ("यह है।", "यह है"),
        ("\u200fمرحبا،", "مرحبا"),
        ("wait...5 more", "wait 5 more"),
    ],
)
def test_default_forgives_style(one, other):
    assert get_normalizer()(one) == other


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("code 007", "code 7"),
        ("3.5", "3 5"),
        ("3.5", "35"),
        ("-5", "5"),
        (".5", "5"),
        ("5%", "5"),
        ("$5", "5"),
        ("10²", "102"),
        ("we're", "were"),
        ("Maße", "Masse"),
        ("año", "ano"),
        ("दिल", "दाल"),
        ("yes (no)", "yes"),
    ],
)
def test_default_keeps_meaning(one, other):
    assert get_normalizer()(one) != get_normalizer()(other)


@given(st.text(st.characters(max_codepoint=0x1FFF, exclude_categories=["Cs"])))
def test_default_keeps_every_digit_and_is_the_same_for_nfd(text):
    normalized = get_normalizer()(text)
    assert [c for c in normalized if c.isdigit()] == [c for c in text if c.isdigit()]
    assert normalized == get_normalizer()(unicodedata.normalize("NFD", text)) == " ".join(normalized.split())


def test_whisper_normalizers_are_whispers_own_even_after_the_leaderboards_is_built():
    text = "OK, Mr. Smith's kinda colourful B B C (aside) paid fifty dollars"
    get_normalizer("leaderboard")(text)
    assert get_normalizer("english")(text).split() == EnglishTextNormalizer({"colourful": "colorful"})(text).split()
    assert get_normalizer("basic")(text).split() == BasicTextNormalizer()(text).split()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ah, it's the dog's B.B.C. Wi-Fi", "it is the dog sbbc wifi"),
        ("the cause is a b plan, OK?", "the cause is a b plan okay"),
        ("All right, et cetera", "alright etc"),
    ],
)
def test_leaderboard_rules(text, expected):
    assert get_normalizer("leaderboard")(text) == expected


@pytest.mark.parametrize("name", ["english", "leaderboard"])
def test_a_loop_of_digits_does_not_stop_whispers_rules(name):
    assert get_normalizer(name)("9" * 5000).replace(" ", "") == "9" * 5000


def test_unknown_normalizer_suggests_the_nearest():
    with pytest.raises(UsageError, match="Did you mean 'english'"):
        get_normalizer("englsh")
