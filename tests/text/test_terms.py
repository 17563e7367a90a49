from eartune.text.terms import TermFinder


def test_terms_are_whole_tokens_and_do_not_overlap():
    found = TermFinder([("a", "a"), ("an",), ("北", "京")]).count("a a a and 去北京")
    assert found == {("a", "a"): 1, ("北", "京"): 1}
