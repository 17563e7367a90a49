"""Where a checkpoint is, and which files it has."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import orjson

from eartune.core.errors import EartuneError
from eartune.core.files import StrPath, read_json
from eartune.core.fingerprint import file_fingerprint, fingerprint
from eartune.core.hub import download_snapshot
from eartune.core.outputs import RECORD_FILE, spare_inputs

INDEX_FILE = "model.safetensors.index.json"
# Where a run keeps its model.
MODEL_FOLDER = "model"

# The format's own limit.
_MAX_HEADER_BYTES = 100_000_000
_SECONDS_BEFORE_A_BAR = 2

# Neither pickles nor code are ever fetched.
_FETCHED = ["*.json", "*.safetensors", "*.txt", "*.jinja", "*.model", "*.tiktoken", "eartune*.npz"]
_MODEL_FOLDERS = ("encoder", "llm", "llm_backbone", "additional_chat_templates", "*_tokenizer")
_MODEL_FILES = (
    *("config.json", "*_config.json", "params.json", "eartune*.json", "*.safetensors", INDEX_FILE, "*.jinja"),
    *("tokenizer.json", "vocab.json", "vocab.txt", "merges.txt", "added_tokens.json", "special_tokens_map.json"),
    *("normalizer.json", "chat_template.json", "tekken.json", "*.model", "*.tiktoken"),
)
# The same weights again, for other runtimes.
_OTHER_FORMATS = ["onnx/*", "original/*", "*.fp32*", "consolidated*"]


def locate(name: StrPath, revision: str | None = None, weights: bool = True) -> Path:
    """The folder of a model given as a folder, a run, or a Hub name. Without `weights`, only the rest is fetched."""
    path = Path(name).expanduser()
    if (path / RECORD_FILE).is_file():
        if not (path / MODEL_FOLDER).is_dir():
            raise EartuneError("this run has no model: it is unfinished, or no checkpoint beat the base.", path)
        path = path / MODEL_FOLDER
    if path.is_dir():
        return path.resolve()

    from huggingface_hub.utils import tqdm

    class PatientBar(tqdm):
        """Finding that every file is cached takes less time than this, and so shows no bar."""

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options | {"delay": _SECONDS_BEFORE_A_BAR})

        def display(self, *args: Any, **options: Any) -> Any:
            # A new description would draw the bar in spite of the delay.
            return self.format_dict["elapsed"] >= _SECONDS_BEFORE_A_BAR and super().display(*args, **options)

    ignored = _OTHER_FORMATS + ([] if weights else ["*.safetensors"])
    options: dict[str, Any] = {"allow_patterns": _FETCHED, "ignore_patterns": ignored, "tqdm_class": PatientBar}
    try:
        return download_snapshot(str(name), revision=revision, **options)
    except (OSError, ValueError) as error:
        cause = str(error).strip().splitlines()[0]
        raise EartuneError(
            f"{name} is not a folder here, and the Hugging Face Hub did not supply it ({cause}). Check the name, and "
            "log in if the model is gated."
        ) from None


def read_config(file: Path) -> dict[str, Any]:
    try:
        return read_json(file)
    except (OSError, ValueError) as error:
        raise EartuneError(f"cannot read the model's settings ({error}). Give a whole model folder.", file) from None


def model_files(folder: Path) -> list[Path]:
    """The files that define a model. Data, notes, code, pickles and checkpoints beside them are not its own."""
    folders = [folder, *(own for name in _MODEL_FOLDERS for own in folder.glob(name))]
    return sorted({file for own in folders for name in _MODEL_FILES for file in own.glob(name) if file.is_file()})


def spare_models(outs: Sequence[Path], folders: Iterable[Path]) -> None:
    """Refuse to write over a file of these models, or of one that an output lies beside, such as an adapter's base."""
    beside = [folder for folder in {out.parent for out in outs} if any(folder.glob("*.safetensors"))]
    spare_inputs(outs, (file for folder in [*folders, *beside] for file in model_files(folder)))


def model_fingerprint(*folders: Path) -> str:
    return fingerprint(
        [(file.relative_to(top).as_posix(), file_fingerprint(file)) for top in folders for file in model_files(top)]
    )


def weight_files(folder: Path) -> list[Path]:
    """The safetensors files that loading reads."""
    if (folder / "model.safetensors").is_file():
        return [folder / "model.safetensors"]
    if (folder / INDEX_FILE).is_file():
        return [folder / name for name in sorted(set(read_config(folder / INDEX_FILE)["weight_map"].values()))]
    raise EartuneError("there is no model.safetensors. Pickled weights can run code, so convert them first.", folder)


def read_header(file: Path) -> dict[str, dict[str, Any]]:
    """Each tensor's dtype, shape and data_offsets, without reading any tensor."""
    try:
        with file.open("rb") as opened:
            header = orjson.loads(opened.read(min(int.from_bytes(opened.read(8), "little"), _MAX_HEADER_BYTES)))
            tensors = {name: entry for name, entry in header.items() if name != "__metadata__"}
            size = opened.tell() + max((entry["data_offsets"][1] for entry in tensors.values()), default=0)
        if size == file.stat().st_size:
            return tensors
    except (OSError, ValueError, AttributeError, LookupError, TypeError):
        pass
    raise EartuneError("this is not a whole safetensors file. Download or copy it again.", file)
