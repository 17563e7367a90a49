"""A distilled student against its first teacher and against the vote.

    python benchmarks/distillation.py DATA_FOLDER OUT TEACHER TEACHER TEACHER

The teachers were tuned on AN4, which has no spare audio. So the unseen audio is FSDD's training speakers, whose
references are not used, and the test is FSDD's held-out speaker. The student continues from the first teacher.
"""

import sys
from pathlib import Path

import eartune
from eartune.reporting.summary import describe_run
from eartune.reporting.terminal import describe_ensemble


def main(data: Path, out: Path, teachers: list[str]) -> None:
    def sample(name: str, rows: int) -> Path:
        eartune.data_subset(data / f"{name}.json", file := out / f"{name}.json", rows=rows, overwrite=True)
        return file

    test = sample("fsdd/test", 150)
    report = eartune.distill(
        teachers=teachers,
        unlabelled=sample("fsdd/train", 240),
        train=sample("an4/train", 60),
        dev=sample("fsdd/dev", 60),
        test=test,
        out=out / "run",
        epochs=2,
        settings={"train.evaluations": 1},
    )
    print(describe_run(report), flush=True)
    print(describe_ensemble(eartune.ensemble(teachers, test, out / "vote.jsonl", overwrite=True)))


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:])
