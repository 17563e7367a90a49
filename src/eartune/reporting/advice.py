"""Plans, prompt sweeps and diagnoses as plain text."""

from textwrap import wrap
from typing import Any

from eartune.data.problems import count_of
from eartune.reporting.terminal import finish
from eartune.results import wording
from eartune.results.report import Diagnosis, Forecast, Report, SplitSummary, Workload
from eartune.results.wording import duration, figure, metric_name

_WIDTH = 116
_LEAK_CHECKS = ("audio_leaks", "shared_text", "held_out_sets")
_SCALES = {"error": "{change:.1f} points at {level}% error", "correlation": "{change:.2f} at a correlation of {level}"}


def workload_lines(run: Workload) -> list[str]:
    parts = run["parts"].items()
    trains = [f"{name} ({part['mode']}, {part['trained'] / 1e6:.1f}M)" for name, part in parts if part["trained"]]
    steps = f"{run['steps']:,} in {count_of(run['epochs'], 'epoch')}, {run['tokens_per_step']:,} tokens each"
    only = "only " if run["free_disk_gb"] < run["disk_gb"] else ""
    return _labelled(
        data=[f"{count_of(run['rows'], 'row')}, {run['hours']:.2f} hours"],
        trains=[", ".join(trains)],
        steps=[f"{steps}, in {run['batching']} of up to {run['tokens_per_pack']:,}"],
        device=[run["device"]],
        disk=[f"{run['disk_gb']:.1f} GB for the run; {only}{run['free_disk_gb']:.1f} GB free"],
    )


def forecast_lines(run: Forecast) -> list[str]:
    time = [f"about {duration(run['total_seconds'])} in all, of which {duration(run['train_seconds'])} is training"]
    if stages := [f"{name} {duration(seconds)}" for name, seconds in run["seconds"].items() if seconds >= 0.5]:
        time.append(", ".join(stages))
    if run["guard_retry_seconds"]:
        time.append(
            f"up to {duration(run['guard_retry_seconds'])} more if candidates are turned down for what they lost"
        )
    if run["devices"] > 1:
        time.append(f"if the work divides perfectly among {run['devices']} devices")
    if run["engine"] != "builtin":
        time.append(f"as timed on the built-in engine, not on {run['engine']}")
    return workload_lines(run) + _labelled(
        cache=[f"{run['cache_gb']:.1f} GB of encoder output"],
        time=time,
        memory=[f"about {run['memory_gb']:.1f} GB"],
        cost=[] if run["cost"] is None else [f"about {run['cost']:.2f}"],
    )


def describe_plan(plan: dict[str, Any]) -> str:
    measurement, gains, run = plan["measurement"], plan["published_gains"], plan["run"]
    better = "higher" if measurement["higher_is_better"] else "lower"
    settings = "".join(f", {name} {value}" for name, value in measurement["settings"].items())
    basis = "test, decoded once" if measurement["basis"] == "test" else "dev, which flatters it. Give --test"
    leaks = [check["detail"] for check in plan["checks"] if check["code"] in _LEAK_CHECKS]
    others = [
        each["detail"] for each in plan["checks"] if each["code"] not in _LEAK_CHECKS and each["status"] != "passed"
    ]
    lines = [
        "Measurement",
        *_labelled(
            task=[f"{measurement['task']}, from the audio to the field {measurement['target_field']!r}"],
            metric=[f"{metric_name(measurement['metric'])} ({better} is better){settings}"],
            verdict=[f"on {basis}"],
            prompt=[repr(measurement["prompt"])],
        ),
        "Data",
        *_labelled(**{split: [_inventory(data)] for split, data in plan["data"].items() if data}),
        *_labelled(branch=[plan["branch"]["advice"]], leaks=leaks, warnings=others),
        "Smallest change that is detected 4 times in 5",
        *_labelled(**{split: [_detectable(each)] for split, each in plan["smallest_change"].items()}),
        *(["Run", *forecast_lines(run)] if run else []),
        "Gains published for this task, with another model and other data. They are not a prediction.",
        *_labelled(range=[gains["range"]], source=[gains["source"]["title"], gains["source"]["url"]]),
    ]
    return finish(lines, None, [])


def _inventory(data: SplitSummary) -> str:
    speakers = count_of(data["speakers"], "speaker") if data["speakers"] else "speakers not named"
    shares = [(data["synthetic_share"], "synthetic"), (data["model_labelled_share"], "model-labelled")]
    origin = "".join(f", {share:.0%} {name}" for share, name in shares if share)
    return f"{count_of(data['rows'], 'row')}, {duration(data['seconds'])}, {speakers}{origin}"


def _detectable(smallest: dict[str, Any]) -> str:
    units = count_of(smallest["units"], smallest["unit"])
    if smallest["levels"][0]["change"] is None:
        return f"none: too little to test ({units})"
    return f"{', '.join(_SCALES[smallest['quantity']].format(**each) for each in smallest['levels'])} ({units})"


def _labelled(**entries: list[str]) -> list[str]:
    lines = []
    for label, texts in entries.items():
        wrapped = [line for text in texts for line in _wrapped(text, _WIDTH - 11)]
        lines += [f"  {'' if index else label:<9}{line}" for index, line in enumerate(wrapped)]
    return lines


def _wrapped(text: str, width: int = _WIDTH, first: str = "", later: str = "") -> list[str]:
    # Options and addresses must stay whole to be copied.
    whole = {"break_long_words": False, "break_on_hyphens": False}
    return wrap(text, width, initial_indent=first, subsequent_indent=later, **whole)  # type: ignore[arg-type]


def describe_sweep(sweep: dict[str, Any]) -> str:
    metric, dev = sweep["metric"], sweep["dev"]
    lines = [f"{'dev ' + metric_name(metric):>12}  {'rows':>6}  {'source':<9} prompt"]
    lines += [
        f"{figure(each['value'], metric):>12}  {each['rows']:>6,}  {each['source']:<9} {each['prompt']}"
        for each in sweep["candidates"]
    ]
    lines += ["", f"Chosen: {sweep['prompt']}", _against_default(sweep)]
    if test := sweep["test"]:
        names = {"baseline": "Baseline (chosen on dev)", "default": "Default prompt", "test_oracle": "Test-oracle"}
        for key, name in names.items():
            score = test[key]["score"]
            lines.append(f"{name:<25} test {metric_name(metric)} {figure(score['value'], metric)} ")
            lines[-1] += f"[{wording.span(score['interval'], metric)}]"
        lines.append(
            f"The test-oracle was picked on test, so it is a bound and no baseline: {test['test_oracle']['prompt']}"
        )
    if sweep["is_template"] or sweep["rows_have_prompts"]:
        lines.append("To use it, write it into the rows with `eartune data prompt --template`.")
    elif dev["chosen"] != dev["default"]:
        lines.append("To use it, pass it as --prompt.")
    return finish(lines, None, sweep["warnings"])


def _against_default(sweep: dict[str, Any]) -> str:
    metric, dev = sweep["metric"], sweep["dev"]
    if sweep["candidates"][0]["source"] == "default":
        return "No prompt beat the default on dev."
    default, chosen = (figure(dev[side]["value"], metric) for side in ("default", "chosen"))
    speech = "synthetic dev speech" if dev["chosen"]["synthetic"] else "dev"
    return (
        f"On {speech}, {metric_name(metric)} is {chosen} against the default's {default}: {dev['verdict']}. "
        "Dev chose it, which flatters it."
    )


def describe_diagnosis(diagnosis: Diagnosis) -> str:
    scores = {"train": diagnosis["train"], "dev": diagnosis["dev"]}
    heard = diagnosis["listening"]
    evidence = {
        split: [
            f"{metric_name(score['metric'])} {figure(score['value'], score['metric'])} "
            f"[{wording.span(score['interval'], score['metric'])}] on {count_of(score['rows'], 'row')}"
        ]
        for split, score in scores.items()
        if score
    }
    loss = [f"{heard['own_audio']:.3f} on dev, and {heard['shuffled_audio']:.3f} with shuffled audio"] if heard else []
    lines = [diagnosis["summary"], *_labelled(**evidence, loss=loss, silence=_silence(diagnosis))]
    for finding in diagnosis["findings"]:
        aside = " (seen, but not shown to cost anything here)" if finding["status"] == "note" else ""
        lines += ["", finding["case"].capitalize() + aside, *_wrapped(finding["evidence"], first="  ", later="  ")]
        for title, key in (("Can work", "can_work"), ("Cannot work", "cannot_work")):
            lines.append(f"  {title}")
            lines += [line for remedy in finding[key] for line in _wrapped(remedy, first="    - ", later="      ")]
    return finish(lines, None, [])


def _silence(diagnosis: Diagnosis) -> list[str]:
    sides = [f"{side} {own['with_text']} of {own['clips']}" for side, own in diagnosis["silence"].items()]
    return [f"clips of silence or faint noise that get text: {', '.join(sides)}"] if sides else []


def run_advice_lines(report: Report) -> list[str]:
    """For the end of a run's summary."""
    lines = []
    if sweep := report["prompts"]:
        lines.append(f"Prompt: {sweep['prompt']!r}, the best of {len(sweep['candidates'])} on dev.")
    if diagnosis := report["diagnosis"]:
        more = " The report says what can help." if diagnosis["cases"] else ""
        lines.append(f"Diagnosis: {diagnosis['summary']}{more}")
    return lines
