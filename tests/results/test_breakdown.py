import pytest

from eartune.core.errors import EartuneError
from eartune.results.score import score_rows
from eartune.tasks.registry import get_task


def test_breakdowns_score_each_group_alone():
    rows = [
        {"text": "a b", "pred_text": "a b", "duration": 12, "site": "x"},
        {"text": "a b c d", "pred_text": "a", "duration": "1,5", "site": "x"},
        {"text": "a", "pred_text": "b"},
    ]
    tables = score_rows(get_task(), rows, by=["duration", "site"])["breakdowns"]
    cells = {field: [tuple(entry.values()) for entry in table] for field, table in tables.items()}
    assert cells["duration"] == [("under 2 s", 1, 75), ("10-20 s", 1, 0), ("(missing)", 1, 100)]
    assert cells["site"] == [("(missing)", 1, 100), ("x", 2, 50)]
    with pytest.raises(EartuneError, match="Did you mean 'site'"):
        score_rows(get_task(), rows, by=["sit"])
    with pytest.raises(EartuneError, match="at most 5,000"):
        score_rows(get_task(), [{**rows[2], "id": index} for index in range(5001)], by=["id"])
