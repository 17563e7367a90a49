import pytest

from eartune.text.style import audit_style, fold_case

CASED = ["He went to London in 1990.", "Where is it?"]
SHOUTED = ["HE WENT TO LONDON <unk>", "WHERE IS IT"]


@pytest.mark.parametrize(
    ("references", "outputs", "fold"),
    [
        (SHOUTED, CASED, True),
        (SHOUTED, None, True),
        (SHOUTED, SHOUTED, False),
        (SHOUTED + CASED * 4, CASED, True),
        (["YES", "NO"], CASED, True),
        (["OK", "A B C", *CASED], CASED, False),
        (["我明天去北京", "他在 IBM PC 部门工作了很多年", "你好"], CASED, False),
        (["他在 IBM 工作", "我用 USB 连接"], CASED, False),
        ([], [], False),
    ],
)
def test_only_a_corpus_in_capitals_is_folded(references, outputs, fold):
    audit = audit_style(references, outputs)
    assert audit["fold"] is fold
    assert any("shout" in finding for finding in audit["findings"]) is fold


def test_each_mismatch_is_a_finding_and_a_match_has_none():
    case, punctuation, digits = audit_style(["one five two", "go home"], CASED)["findings"]
    assert "capitals" in case and "without punctuation" in punctuation and "without digits" in digits
    assert audit_style(CASED, CASED)["findings"] == audit_style(["one five"], None)["findings"] == []


@pytest.mark.parametrize(
    ("text", "language", "folded"),
    [
        ("I'M HOME [NOISE] <unk>", None, "i'm home [NOISE] <unk>"),
        ("He joined NASA.", None, "He joined NASA."),
        ("DIE STRAßE", None, "die straße"),
        ("Η ΟΔΟΣ", None, "η οδος"),
        ("IŞIK İYİ", None, "ışık iyi"),
        ("IŞIK", "tr-TR", "ışık"),
        ("他在 IBM 工作", None, "他在 IBM 工作"),
    ],
)
def test_folding(text, language, folded):
    assert fold_case(text, language) == folded
