import pytest

from eartune import EartuneError
from eartune.evaluation.files import prediction_settings
from eartune.recipe import schema
from eartune.recipe.load import load_recipe, save_recipe


def recipe_file(tmp_path, text, encoding="utf-8"):
    (tmp_path / "recipe.yaml").write_bytes(text.encode(encoding))
    return tmp_path / "recipe.yaml"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_values_mean_what_users_write_and_overrides_win(tmp_path, encoding):
    text = "prompt: no\r\nlanguage: no\r\nLLM:\r\n  lr: 1e-4\r\nlora.rank: 4\r\nencoder: {train: true}\r\ntrain:\r\n"
    recipe = load_recipe(recipe_file(tmp_path, text, encoding), {"lora.rank": "8", "lora.targets": "q_proj, v_proj"})
    assert (recipe.prompt, recipe.language, recipe.llm.lr, recipe.encoder.train) == ("no", "no", 1e-4, "full")
    assert (recipe.lora.rank, recipe.lora.targets) == (8, ("q_proj", "v_proj"))
    save_recipe(recipe, tmp_path / "saved.yaml")
    assert load_recipe(tmp_path / "saved.yaml") == recipe


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nlora:\n  rnak: 4\n", "line 3: there is no setting 'lora.rnak'. Did you mean 'lora.rank'"),
        ("lora:\n  rank: -1\n", "line 2: lora.rank cannot be -1"),
        ("llm:\n  lr: .nan\n", "line 2: llm.lr cannot be nan"),
        ("encoder:\n  window: short\n", "'memory', 'padded', 'true_length'"),
        ("lora:\n  rank: 4\nlora.rank: 8\n", "line 3: lora.rank is set twice"),
        ("lora:\n\trank: 4\n", "line 2: cannot read the recipe"),
        ("- a\n", "a recipe is a mapping"),
        ("format_version: 2\n", "format_version cannot be 2"),
    ],
)
def test_a_mistake_is_named_with_its_line(tmp_path, text, message):
    with pytest.raises(EartuneError, match=message):
        load_recipe(recipe_file(tmp_path, text))


def test_defaults_never_replace_a_choice():
    recipe = load_recipe(None, {"train.epochs": 2}).with_defaults({"train.epochs": 9, "train.warmup_steps": 5})
    assert (recipe.train.epochs, recipe.train.warmup_steps) == (2, 5)


def test_a_setting_added_later_changes_no_fingerprint_until_it_is_used(monkeypatch):
    class Later(schema.Recipe):
        beams: int = 1

    asked = {"prompt": "Say it.", "lora.rank": 32}
    before = prediction_settings(load_recipe(None, asked))
    monkeypatch.setattr(schema, "Recipe", Later)
    assert prediction_settings(Later.from_flat(asked)) == before == {"prompt": "Say it."}
    assert prediction_settings(Later.from_flat(asked | {"beams": 1})) == before
    assert prediction_settings(Later.from_flat(asked | {"beams": 4})) != before


def test_speed_settings_keep_their_names_in_a_file_and_are_in_no_fingerprint(tmp_path):
    recipe = load_recipe(recipe_file(tmp_path, "device: cpu\ntrain:\n  tokens_per_pack: 64\n  epochs: 2\n"))
    assert (recipe.speed.device, recipe.speed.tokens_per_pack) == ("cpu", 64)
    assert prediction_settings(recipe) == {"train.epochs": 2}
    save_recipe(recipe, tmp_path / "saved.yaml")
    assert load_recipe(tmp_path / "saved.yaml") == recipe and "speed" not in recipe.nested()
