from typing import Any

from eartune.core.errors import require_positive
from eartune.core.files import StrPath
from eartune.data.columns import Columns
from eartune.data.leaks import NGRAM_WORDS, find_leaks
from eartune.data.read import read_examples


def data_leaks(
    train: StrPath, test: StrPath, *, ngram: int = NGRAM_WORDS, columns: Columns | None = None
) -> dict[str, Any]:
    """List the recordings, wording and speakers that a test set shares with a training set."""
    require_positive(ngram=ngram)
    training, testing = read_examples(train, columns), read_examples(test, columns)
    leaks = find_leaks(training, testing, ngram)
    return {
        "train_rows": len(training),
        "test_rows": len(testing),
        "leaked_test_rows": {
            kind: len({leak.test_index for leak in leaks if leak.kind == kind}) for kind in ("audio", "text", "speaker")
        },
        "leaks": [
            {"kind": leak.kind, "test_line": leak.test_line, "train_line": leak.train_line, "detail": leak.detail}
            for leak in leaks
        ],
    }
