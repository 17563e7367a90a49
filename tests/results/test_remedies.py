import re

from typer.main import get_command

from eartune.cli.main import build_app
from eartune.recipe.load import load_recipe
from eartune.recipe.schema import Recipe
from eartune.results.remedies import REMEDIES


def test_every_remedy_is_a_real_command_or_setting():
    text, verbs = (
        " ".join(remedy for case in REMEDIES.values() for kind in case for remedy in kind),
        get_command(build_app()),
    )
    assert set(re.findall(r"`eartune ([a-z]+)", text)) <= verbs.commands.keys()
    options = {name for parameter in verbs.commands["finetune"].params for name in parameter.opts}
    assert set(re.findall(r"--[a-z-]+", text)) <= options
    assert set(re.findall(r"\b[a-z]+\.(?!json)[a-z_]+\b", text)) <= Recipe().flat().keys()
    for name, value in re.findall(r"([a-z]+\.[a-z_]+)=(\w+)", text):
        load_recipe(None, {name: value})
