"""For runs in processes of their own."""

import orjson
from safetensors import safe_open


def arguments(job, run, *more):
    options = [f"--{name}={value}" for name, value in job.items() if name != "settings"]
    settings = [f"--set={name}={value}" for name, value in job["settings"].items()]
    return ["-m", "eartune", "finetune", f"--out={run}", *options, *settings, *more]


def saved_step(run):
    try:
        with safe_open(run / "checkpoints/resume.safetensors", "pt") as state:
            return orjson.loads(state.metadata()["position"])["step"]
    except FileNotFoundError:
        return -1
