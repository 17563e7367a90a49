import pytest
import regex
from hypothesis import given, settings
from hypothesis import strategies as st

from eartune.text.restyle import Missing, Restyler, missing_from
from eartune.text.scripts import mixed_tokens

BOTH = Missing(capitals=True, punctuation=True)
WORDS = "a the i paris it's 'em well-known - 3 14 3.5 1,000 u.s. [noise] <unk> (laughs) qué niño straße ıi İ ǆ ﬁn"
WORDS += ' 你好 世 界 ok的 はい สวัสดี привет नमस्ते مرحبا ¿ " .'
words = st.lists(st.sampled_from(WORDS.split()) | st.text(min_size=1, max_size=3), max_size=8)
gaps = st.sampled_from([" "] * 12 + ["", "  ", "\t", "\u00a0", "\n"])
marks = st.sampled_from(["", "", "", *",.?!:;。，、：।؟", "...", "?!", '."', " ?", " -", "…"])


@st.composite
def label_and_reading(draw):
    """The reading has most of the label's words, and others, in any style."""
    own = draw(words)
    heard = [each for word in own for each in draw(st.just([word]) | words.map(lambda some: some[:2]))]
    cases = st.sampled_from([str, str.upper, str.title])
    reading = "".join(
        draw(st.sampled_from(["", "", "¿", "¡", '"'])) + draw(cases)(w) + draw(marks) + draw(gaps) for w in heard
    )
    return "".join(draw(gaps) + word for word in own).removeprefix(" "), reading


def bare(text):
    """The words, as they would be scored."""
    return mixed_tokens(regex.sub(r"[\p{Terminal_Punctuation}¿¡]", "", text).lower())


def is_within(short, long):
    remaining = iter(long)
    return all(sign in remaining for sign in short)


@settings(max_examples=200)
@given(label_and_reading(), st.booleans(), st.booleans())
def test_no_word_ever_changes(pair, capitals, punctuation):
    label, reading = pair
    styled = Restyler([reading, "So Paris."]).restyle(label, reading, Missing(capitals, punctuation))
    assert bare(styled) == bare(label)
    assert is_within(label.lower().replace(" ", ""), styled.lower())
    assert capitals or is_within(label.replace(" ", ""), styled)
    assert punctuation or styled.lower() == label.lower()


@pytest.mark.parametrize(
    ("label", "reading", "styled"),
    [
        ("hello how are you", "Hello, how are you?", "Hello, how are you?"),
        ("we met in paris it rained", "We met in Paris. It rained.", "We met in Paris. It rained."),
        ("the cat sat down", "A cat sits town.", "The cat sat down."),
        ("um yes we did", "Yes, we did.", "Um yes, we did."),
        ("we did it twice", "We did it.", "We did it twice."),
        ("we did", "We did it twice.", "We did."),
        ("yes go", "Yes. Go now.", "Yes. Go."),
        ("then i saw london", "Then eye saw lemon.", "Then I saw London."),
        ("it's a well-known fact", "It's a well known fact.", "It's a well-known fact."),
        ("it costs 3.5 or 4", "It costs 3.5, or four.", "It costs 3.5, or 4."),
        ("and so on", "and so... on...", "and so on"),
        ("hola qué tal estás", "Hola, ¿qué tal estás?", "Hola, ¿qué tal estás?"),
        ("你好世界", "你好，世界。", "你好，世界。"),
        ("你好世界", "你好,世界!", "你好,世界!"),
        ("ok thanks", "ok。 thanks", "ok。 Thanks"),
        ("so [music] plays", "So [MUSIC] plays.", "So [music] plays."),
        ("¿ qué", "Qué.", "¿ qué"),
        ("yes", ". Yes.", "Yes."),
        ("[noise] good morning", "Good morning.", "[noise] Good morning."),
        ("good morning [noise]", "Good morning.", "Good morning [noise]."),
        ("two  spaces", "Two spaces.", "two  spaces"),
        ("nothing heard", "", "nothing heard"),
        ("", "Thank you.", ""),
    ],
)
def test_ordinary_labels_take_the_readings_style(label, reading, styled):
    assert Restyler([reading, "Yes, I know London."]).restyle(label, reading, BOTH) == styled


def test_only_what_the_labels_lack_is_carried_over():
    restyle = Restyler([reading := "Yes, Ann. Go."]).restyle
    assert restyle("Yes ann go", reading, Missing(capitals=False, punctuation=True)) == "Yes, ann. go."
    assert restyle("yes ann! go", reading, Missing(capitals=True, punctuation=False)) == "Yes Ann! Go"


def test_a_model_that_writes_no_capitals_gives_none():
    assert Restyler(["yes. go."]).restyle("yes go", "yes. go.", BOTH) == "yes. go."


@pytest.mark.parametrize(
    ("labels", "capitals", "punctuation"),
    [
        (["it's 3.5", "well-known"], True, True),
        (["Paris", "yes"], False, True),
        (["yes, no", "yes"], True, False),
        (["你好"], False, True),
        (["yes"] * 99 + ["Yes."], True, True),
    ],
)
def test_a_set_lacks_what_next_to_none_of_its_labels_have(labels, capitals, punctuation):
    assert missing_from(labels) == (capitals, punctuation)
