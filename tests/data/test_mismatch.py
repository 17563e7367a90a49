from eartune.core.records import Example
from eartune.data.mismatch import compare_sets


def test_sets_that_differ(an4):
    assert compare_sets(an4[::2], an4[1::2], "text", closed_labels=False) == []
    train = [
        Example("", (), {"label": "ab"[index % 2], "site": "lab", "duration": 1 + index % 3}) for index in range(40)
    ]
    other = [Example("", (), {"label": "ababababac"[index % 10], "site": "car", "duration": 20}) for index in range(20)]
    labels, site, duration = compare_sets(train, other, "label", closed_labels=True)
    assert labels.endswith("never occur in train: c.")
    assert "'car' is 0% of train and 100% there" in site
    assert "median is 2 in train and 20 there" in duration
