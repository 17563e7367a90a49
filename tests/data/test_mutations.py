"""Whatever is done to a valid file, its reader returns rows or raises an EartuneError."""

import json
import random
from contextlib import suppress

import pyarrow
import pyarrow.parquet
import pytest
from parser_inputs import PARSERS, as_bytes, rows_of, write_files

import eartune
from eartune.core.errors import EartuneError
from eartune.data.read import read_source
from eartune.recipe.load import load_recipe

MISSING = object()
ODD_VALUES = [MISSING, None, True, -1, 1e308, 10**30, float("nan"), "", "x", "\udce9", [], [[1]], {}, {"a": None}]
PIECES = [b'"', b",", b"\t", b"\n", b"\r", b"\0", b"\xff", b"{", b"}", b"[", b"]", b"|", b": ", b"-", b"#", b"9" * 5000]


def mutated_values(value):
    """Each part of the value in turn is replaced or removed."""
    for key, inner in enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ():
        for other in [*ODD_VALUES, *mutated_values(inner)]:
            changed = value.copy()
            changed[key] = other
            if other is MISSING:
                del changed[key]
            yield changed


def mutated_bytes(content, rng):
    for _ in range(rng.randint(1, 3)):
        start = rng.randint(0, len(content))
        end = start + rng.choice([0, 0, 1, 3, 20, len(content)])
        content = content[:start] + rng.choice([b"", content[start:end] * 2, *PIECES]) + content[end:]
    return content


@pytest.mark.parametrize("name", PARSERS)
def test_a_mutated_file_gives_rows_or_a_clear_error(tmp_path, name):
    parser, rng = PARSERS[name], random.Random(name)
    for file, content in parser.files.items():
        write_files(tmp_path, {each: as_bytes(valid) for each, valid in parser.files.items()})
        assert parser.read(tmp_path)
        versions = [mutated_bytes(as_bytes(content), rng) for _ in range(150 // len(parser.files))]
        for version in [*versions, *map(as_bytes, mutated_values(content))]:
            (tmp_path / file).write_bytes(version)
            with suppress(EartuneError):
                parser.read(tmp_path)


def test_a_mutated_parquet_file_gives_rows_or_a_clear_error(tmp_path):
    row = {"audio": {"bytes": b"RIFF", "path": "a.wav"}, "text": "no", "label": 0, "start": 0.5}
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": ["no"]}}}}
    read, file, rng = rows_of("a.parquet"), tmp_path / "a.parquet", random.Random(0)

    def write(cells, metadata):
        table = pyarrow.Table.from_pylist([cells]).replace_schema_metadata({"huggingface": json.dumps(metadata)})
        pyarrow.parquet.write_table(table, file)
        return file.read_bytes()

    valid = write(row, features)
    assert read(tmp_path)[0].row["label"] == "no"
    versions = [mutated_bytes(valid, rng) for _ in range(100)]
    versions += [valid[:place] + b"\xff" + valid[place + 1 :] for place in range(0, len(valid), 7)]
    versions += [write(row, metadata) for metadata in mutated_values(features)]
    for cells in mutated_values(row):
        # Parquet cannot hold every odd value.
        with suppress(pyarrow.ArrowException, OverflowError, UnicodeError):
            versions.append(write(cells, features))
    for version in versions:
        file.write_bytes(version)
        with suppress(EartuneError):
            read(tmp_path)


@pytest.mark.parametrize("depth", [300, 5000])
@pytest.mark.parametrize("form", ["{}\n", "[{}]"])
def test_deep_nesting_is_named_by_its_line(tmp_path, depth, form):
    row = {"audio_filepath": "a.wav", "text": "no", "pred_text": "no", "more": None}
    file = tmp_path / "a.json"
    file.write_text("\n" + form.format(json.dumps(row).replace("null", "[" * depth + "]" * depth)))
    for verb in (lambda: eartune.data_shuffle(file, tmp_path / "out.json"), lambda: eartune.score(file)):
        with pytest.raises(EartuneError, match=r"line 2: .*nested over 100 deep"):
            verb()


def test_a_deeply_nested_recipe_is_refused(tmp_path):
    (tmp_path / "a.yaml").write_text("labels: " + "[" * 300 + "]" * 300)
    with pytest.raises(EartuneError, match=r"a\.yaml.*nested"):
        load_recipe(tmp_path / "a.yaml")


def test_a_row_with_many_shallow_objects_is_read(manifest):
    words = [{"word": "no", "times": [0, 1]}] * 200
    assert read_source(manifest([{"audio_filepath": "a.wav", "words": words}])).examples[0].row["words"] == words
