"""Fuzzes one parser with atheris, and prints each place that raises anything but an EartuneError.

pip install atheris && python benchmarks/fuzz_parsers.py table -max_total_time=120
"""

import logging
import os
import sys
import traceback
from pathlib import Path
from tempfile import mkdtemp

import atheris

with atheris.instrument_imports(include=["eartune"]):
    from parser_inputs import PARSERS, as_bytes, write_files

    from eartune.core.errors import EartuneError

# One input holds all of a parser's files.
BETWEEN_FILES = b"\x1c"


def main(name: str, *options: str) -> None:
    parser, scratch, seen = PARSERS[name], Path(mkdtemp(prefix="fuzz")), set()
    os.environ["EARTUNE_CACHE"] = str(scratch / "cache")
    logging.disable()
    write_files(scratch / "corpus", {"valid": BETWEEN_FILES.join(map(as_bytes, parser.files.values()))})

    def attempt(data: bytes) -> None:
        contents = data.split(BETWEEN_FILES) + [b""] * len(parser.files)
        write_files(scratch / "input", dict(zip(parser.files, contents, strict=False)))
        try:
            parser.read(scratch / "input")
        except EartuneError:
            pass
        except Exception as error:
            place = [frame for frame in traceback.extract_tb(error.__traceback__) if "eartune" in frame.filename][-1:]
            if (fault := f"{type(error).__name__} at {place}") not in seen:
                seen.add(fault)
                print(f"FAULT {fault}: {error!s:.200} for {data!r}", flush=True)

    atheris.Setup([name, str(scratch / "corpus"), f"-artifact_prefix={scratch}/", "-timeout=60", *options], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
