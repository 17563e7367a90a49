import json

import pytest

from eartune.checkpoint.families.registry import family_of
from eartune.core.errors import EartuneError

CONFORMER = {"encoder": {"_target_": "nemo.collections.asr.modules.ConformerEncoder"}}


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"perception": CONFORMER}, "salm"),
        ({"perception": CONFORMER, "model_type": None}, "salm"),
        ({"perception": CONFORMER, "pe_encoder_config": {"chunk_size_seconds": 40}}, "nemotron"),
        ({"perception": CONFORMER, "pe_encoder_path": "elsewhere.nemo"}, None),
        ({"perception": {"encoder": {"_target_": "nemo.collections.asr.modules.TransformerEncoder"}}}, None),
        ({}, None),
    ],
)
def test_kinds_of_nemo_salm_are_told_apart(tmp_path, config, expected):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "nemo_speechlm"} | config))
    if expected:
        assert family_of(tmp_path).name == expected
    else:
        with pytest.raises(EartuneError, match="a kind that eartune cannot build"):
            family_of(tmp_path)


def test_a_text_model_is_refused_with_the_way_to_use_it(tiny_llm):
    with pytest.raises(EartuneError, match=r"'llama' is not a speech model .*whisper.*--llm"):
        family_of(tiny_llm)
