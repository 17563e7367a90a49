import shutil
from pathlib import Path

import eartune
from eartune.core.files import write_json_lines
from eartune.results.store import load_predictions
from eartune.runs.run import Run


def test_a_mean_is_scored_on_the_audio_that_moved_with_its_run(finished, data, tmp_path):
    run = Run(shutil.copytree(finished, tmp_path / "renamed"))
    shutil.copytree(data["dev"].parent / "audio", run.folder / "speech")
    rows = load_predictions(file := run.predictions_file("dev", "tuned"))
    was = tmp_path / "run/speech"
    write_json_lines(file, [row | {"audio_filepath": str(was / Path(row["audio_filepath"]).name)} for row in rows])
    assert eartune.average(run.folder, tmp_path / "mean")["dev"]["tuned"]["rows"] == len(rows)
