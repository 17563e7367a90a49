"""Find the prompt that a model does best with, before any training."""

from collections.abc import Sequence
from typing import Any, Unpack

from eartune.checkpoint.info import ModelInfo
from eartune.checkpoint.source import locate
from eartune.core.endpoint import Endpoint
from eartune.core.errors import EartuneError, UsageError
from eartune.core.files import StrPath
from eartune.data.leaks import count_shared
from eartune.evaluation.prompt_candidates import Prompt, filled, read_candidates
from eartune.recipe.asking import as_trained, fit_to_data, request_for
from eartune.recipe.load import Options, recipe_from_options
from eartune.runs.splits import in_sample_order, load_each
from eartune.synthesis.writer import Writer

_MOST_ROUNDS = 50


def prompts(
    model: StrPath,
    dev: StrPath,
    *,
    test: StrPath | None = None,
    candidates: StrPath | Sequence[str] | None = None,
    built_in: bool = True,
    domain: str | None = None,
    llm: str | None = None,
    llm_url: str | None = None,
    api_key_env: str | None = None,
    rounds: int | None = None,
    **options: Unpack[Options],
) -> dict[str, Any]:
    """Rank prompts on `dev`. `candidates` is a file with one on each line, or a list, and `llm` proposes more.

    With `test`, the baseline is the test score of the prompt that dev chose.
    """
    if not llm and (rounds or llm_url or api_key_env):
        raise UsageError("give --llm, the model that proposes prompts. With --llm-url it is the server's name for it.")
    if not 0 <= (rounds := (2 if llm else 0) if rounds is None else rounds) <= _MOST_ROUNDS:
        raise UsageError(f"--rounds must be from 0 to {_MOST_ROUNDS}.")
    recipe, scorer = as_trained(recipe_from_options(options), ModelInfo.load(folder := locate(model)))
    writer = (
        Writer(llm, Endpoint(llm_url, api_key_env) if llm_url else None, recipe.speed.device)
        if llm and rounds
        else None
    )
    sets = load_each([dev, test] if test else [dev], recipe, scorer)
    dev_rows, test_rows = sets[0].examples, sets[1].examples if test else []
    recipe, scorer = fit_to_data(recipe, scorer, dev_rows)
    own = {request_for(example, recipe).prompt for example in [*dev_rows, *test_rows]}
    # Prompts that differ from row to row carry something, such as a question, so a candidate can only add to them.
    default = Prompt(own.pop(), "default") if len(own) == 1 else Prompt("{context}", "default", is_template=True)
    entered = read_candidates(candidates, default, recipe, scorer) if candidates else []
    for each in entered:
        for example in [*dev_rows, *test_rows]:
            filled(each, example, "")
    if writer:
        # A wrong name, address or key should not wait for the first sweep to be found.
        writer.write(["Say yes."], max_tokens=16)

    from eartune.evaluation.prompt_proposals import propose_prompts
    from eartune.evaluation.prompt_search import Sweep, built_in_candidates, score_on_test
    from eartune.models.loading import load_model

    speech_model = load_model(folder, recipe)
    if not speech_model.processor.follows_prompts:
        raise EartuneError("this model reads no prompt, so every prompt scores the same. Try --language.", model)
    entered += built_in_candidates(default, recipe, scorer, dev_rows, domain) if built_in else []
    challengers = list({each.text: each for each in reversed(entered) if each.text != default.text}.values())[::-1]
    if not challengers and not rounds:
        raise UsageError("there is no prompt to try but the default. Give --candidates or --llm.")
    on_dev = Sweep(speech_model, recipe, scorer, in_sample_order(dev_rows, scorer))
    best = on_dev.best_of(default, challengers)
    shared = count_shared(dev_rows, test_rows)
    warnings = [f"{shared} test rows' audio is in dev, which chose the prompt, so test is flattered."] if shared else []
    if writer:
        best = propose_prompts(writer, rounds, on_dev, best, scorer, recipe, warnings)
    result = on_dev.result(default, best) | {"test": None, "warnings": warnings}
    result["rows_have_prompts"] = any(example.prompt is not None for example in dev_rows)
    if test_rows:
        result["test"] = score_on_test(Sweep(speech_model, recipe, scorer, test_rows), list(on_dev.rows), best, scorer)
    return result
