"""Does synthetic speech alone help on real speech? whisper-tiny on AN4, with no AN4 audio or line in training.

python benchmarks/synth_an4.py DATA OUT [--dev-only]    # DATA holds an4/ and librispeech/
"""

import argparse
import random
from pathlib import Path

from num2words import num2words

import eartune
from eartune.core.files import write_json_lines
from eartune.text.spoken_words import MONTHS

MODEL = "openai/whisper-tiny"
LINES, GENERAL_ROWS, DEV_ROWS, GUARD_ROWS = 400, 100, 50, 30
SETTINGS = {"encoder.train": "frozen", "llm.lr": 3e-4, "train.evaluations": 1}

# AN4's speakers spelled names and addresses, gave numbers and birth dates, and read commands with random strings.
NAMES = (
    "adams alvarez baker bennett brooks carol chen clark daniel diaz edwards elena fisher frank garcia gordon hannah "
    "hughes irene jacob jenkins judith kevin kowalski laura lopez martin maxwell murphy nancy nguyen oliver owens "
    "patel philip quinn rachel rizzo samuel schwartz tucker ursula victor vogel walter wright xavier yvonne zimmer "
    "albany boston dayton denver fairview houston lexington newark oxford phoenix trenton birch cedar highland maple"
)
STREETS = ("street", "road", "avenue", "drive", "lane")
COMMANDS = ("enter", "erase", "rubout", "repeat", "start", "stop", "go", "help", "yes", "no")


def describe_domain(count: int, chance: random.Random) -> list[dict[str, str]]:
    def words(number: int, kind: str = "cardinal") -> str:
        return num2words(number, to=kind).replace("-", " ").replace(",", "")

    def digits(length: int) -> str:
        zero = chance.choice(["zero", "oh"])
        return " ".join(words(digit) if digit else zero for digit in chance.choices(range(10), k=length))

    def number() -> str:
        pair = f"{words(chance.randint(1, 40))} {words(chance.randint(10, 99))}"
        small, large = words(chance.randint(1, 99)), words(chance.randint(100, 9999))
        return chance.choice([small, small, large, pair, digits(chance.randint(2, 4))])

    def letters() -> list[str]:
        return chance.choices("abcdefghijklmnopqrstuvwxyz", k=chance.randint(3, 6))

    def date() -> str:
        month, day, year = chance.randrange(12), chance.randint(1, 28), chance.randint(1940, 1989)
        named = f"{MONTHS[month].lower()} {words(day, 'ordinal')} {words(year, 'year')}"
        return chance.choice([named, named, f"{words(month + 1)} {words(day)} {words(year % 100)}"])

    kinds = {
        lambda: list(chance.choice(NAMES.split())): 4,
        lambda: list(chance.choice(NAMES.split()) + chance.choice(STREETS)): 1,
        lambda: [digits(chance.choice([3, 4, 5, 5, 7, 10]))]: 3,
        lambda: [number()]: 1,
        lambda: [date()]: 2,
        lambda: [chance.choice(COMMANDS[:3]), *letters(), number()]: 3,
        lambda: [*letters(), number()]: 1,
        lambda: [chance.choice(COMMANDS), chance.choice([number(), *COMMANDS])]: 1,
    }
    lines: dict[str, str] = {}
    while len(lines) < count:
        parts = chance.choices(list(kinds), list(kinds.values()))[0]()
        # People pause between the letters that they spell, and a voice does so only at a comma.
        lines[" ".join(parts)] = chance.choice([" ", ", "]).join(p.upper() if len(p) == 1 else p for p in parts) + "."
    return [{"text": text, "spoken": spoken} for text, spoken in lines.items()]


def show(name: str, change: dict) -> None:
    before, after = change["baseline"], change["tuned"]
    share = "" if change["formatting_share"] is None else f", {change['formatting_share']:.0%} of it only formatting"
    relative = after["value"] / before["value"] - 1
    print(f"{name}, {after['rows']} rows: WER {before['value']:.2f} to {after['value']:.2f}, {relative:+.1%}{share}")
    print(f"  {change['verdict']}; 95% interval of the change {change['interval']}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--dev-only", action="store_true", help="leave both test sets undecoded")
    options = parser.parse_args()
    an4, libri, out = options.data / "an4", options.data / "librispeech", options.out

    write_json_lines(out / "domain.jsonl", describe_domain(LINES, random.Random(0)))
    made = eartune.synth(texts=out / "domain.jsonl", exclude=[an4 / "dev.json", an4 / "test.json"], out=out / "speech")
    print({name: made[name] for name in ("rows", "seconds", "left_out")}, flush=True)
    samples = {
        "general": (libri / "train.json", GENERAL_ROWS),
        "dev": (an4 / "dev.json", DEV_ROWS),
        "guard": (libri / "dev.json", GUARD_ROWS),
    }
    for name, (source, rows) in samples.items():
        eartune.data_subset(source, out / f"{name}.json", rows=rows, overwrite=True)
    report = eartune.finetune(
        model=MODEL,
        train=[made["manifest"], out / "general.json"],
        dev=out / "dev.json",
        guard=out / "guard.json",
        epochs=2,
        settings=SETTINGS | {"keep.enabled": False},
        out=out / "run",
    )
    if not report["verdict"]["exported"]:
        raise SystemExit(report["verdict"]["summary"])
    show("AN4 dev", report["dev"])
    show("LibriSpeech dev", report["guard"])
    for corpus in () if options.dev_only else (an4, libri):
        predictions = [out / f"{corpus.name}.{side}.jsonl" for side in ("base", "tuned")]
        for model, file in zip((MODEL, out / "run"), predictions, strict=True):
            # One length cap for both sides, so that a looping base is not charged more.
            eartune.eval(model, corpus / "test.json", file, settings={"decode.tokens_per_second": 10})
        show(f"{corpus.name} test", eartune.compare(*predictions))


if __name__ == "__main__":
    main()
