"""Decoding on vLLM, which lives in an environment of its own and is reached over HTTP."""

import re
import shlex
import shutil
import subprocess
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from eartune.core.errors import EartuneError, UsageError
from eartune.decoding.backends.server import Server, find_server, start_server
from eartune.recipe.schema import Recipe

# Importing vLLM takes many seconds, so its version is read from its file.
_PRINT_VERSION = (
    "import importlib.util, runpy; "
    "print(runpy.run_path(importlib.util.find_spec('vllm').submodule_search_locations[0] + '/_version.py')['version'])"
)
_SERVER_MODULE = "vllm.entrypoints.openai.api_server"
_VARIABLES = {"VLLM_HOST_IP": "127.0.0.1", "VLLM_NO_USAGE_STATS": "1", "VLLM_API_KEY": None}
# Under torchrun, these would have vLLM join the run's own processes.
_VARIABLES |= dict.fromkeys(("RANK", "LOCAL_RANK", "WORLD_SIZE", "MASTER_PORT", "TORCHELASTIC_USE_AGENT_STORE"))
# Rows share little but their prompt, and with Mamba layers the prefix cache is not always exact.
_DEFAULT_ARGUMENTS = ["--no-enable-prefix-caching", "--generation-config", "vllm"]


def identify_vllm(recipe: Recipe) -> dict[str, Any]:
    """What decides vLLM's answers beside the weights and the recipe. No server is started to learn it."""
    if recipe.vllm.url:
        return describe(connect(recipe))
    return {"engine": "vllm", "version": _installed_version(_python(recipe))}


def connect(recipe: Recipe) -> Server:
    assert recipe.vllm.url
    try:
        server = find_server(recipe.vllm.url, recipe.speed.vllm_api_key_env, recipe.vllm.served_name)
    except EartuneError as error:
        raise EartuneError(error.message.replace("--api-key-env", "--set vllm.api_key_env")) from None
    if not server.is_vllm:
        raise EartuneError(f"{server.endpoint.url} is not vLLM. `eartune verify` takes other servers.")
    return server


def describe(server: Server) -> dict[str, Any]:
    """A setting is None where the server hides it, as with --disable-log-stats or behind a gateway."""
    version, metrics = server.read_page("/version"), server.read_page("/metrics")
    cache = dict(re.findall(r'(\w+)="([^"]*)"', "".join(re.findall(r"^vllm:cache_config_info.*", metrics, re.M))))
    drafted = set(re.findall(r'^vllm:spec_decode_num_accepted_tokens_per_pos.*position="(\d+)"', metrics, re.M))
    return {
        "engine": "vllm",
        "version": next(iter(re.findall(r"\d[\w.+-]*", version)), None),
        "speculative_tokens": len(drafted) if cache else None,
        "prefix_cache": cache.get("enable_prefix_caching") == "True" if cache else None,
        "mamba_cache_mode": cache.get("mamba_cache_mode"),
    }


def require_exact_on_mamba(described: dict[str, Any]) -> None:
    """The one known mix of settings under which vLLM changes a hybrid model's answers without saying so."""
    if described["prefix_cache"] is None:
        raise EartuneError(
            "this model has Mamba layers, and the server does not show whether its cache is exact for them. Let it "
            "serve /metrics: leave out --disable-log-stats."
        )
    if described["prefix_cache"] and described["speculative_tokens"] >= 2 and described["mamba_cache_mode"] != "all":
        raise EartuneError(
            "with Mamba layers, speculative decoding of 2 or more tokens and the prefix cache together change the "
            "answers. Start vLLM with --no-enable-prefix-caching, or with --mamba-cache-mode all."
        )


def start_vllm(folder: Path, arguments: list[str], recipe: Recipe, scratch: Path) -> AbstractContextManager[Server]:
    """The user's own arguments come after `arguments`, and so replace them."""
    python = _python(recipe)
    try:
        given = shlex.split(recipe.vllm.args)
    except ValueError as error:
        raise UsageError(f"vllm.args cannot be split into arguments ({error}). Quote it as for a shell.") from None
    serve = [python, "-P", "-m", _SERVER_MODULE, "--model", str(folder), *_DEFAULT_ARGUMENTS, *arguments, *given]
    return start_server("vLLM", lambda name: [*serve, "--served-model-name", name], _VARIABLES, scratch)


def _python(recipe: Recipe) -> str:
    if recipe.speed.vllm_python:
        return str(Path(recipe.speed.vllm_python).expanduser())
    if program := shutil.which("vllm"):
        return str(Path(program).resolve().with_name("python"))
    raise EartuneError(
        "vLLM is not on PATH. Install it in an environment of its own and name that with --set "
        "vllm.python=ENV/bin/python, or give a running server with --set vllm.url=http://localhost:8000/v1."
    )


def _installed_version(python: str) -> str:
    try:
        return subprocess.run(
            [python, "-P", "-c", _PRINT_VERSION], capture_output=True, check=True, text=True
        ).stdout.strip()
    except (OSError, subprocess.CalledProcessError):
        raise EartuneError(
            "this is not a Python that has vLLM. Correct vllm.python, as in ENV/bin/python.", python
        ) from None
