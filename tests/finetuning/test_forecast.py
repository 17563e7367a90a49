"""Forecasts against a clock that only the model's work advances, so that no result depends on the machine."""

import time

import pytest
import tones

import eartune
from eartune.core.files import read_json
from eartune.finetuning.forecast import seconds_left
from eartune.models.families.composed import Composed
from eartune.models.families.whisper import Whisper

DECODING = ("baselines", "candidates", "test")
# The connector's alignment would otherwise follow the epochs.
SETTINGS = {"device": "cpu", "connector.align_epochs": 4}


@pytest.fixture(scope="module", autouse=True)
def counted_clock(tmp_path_factory):
    """A tenth of a millisecond for each position that a part computes, and thrice that with gradients."""
    now = 0.0

    def counted(method):
        def run(model, *inputs, **options):
            nonlocal now
            outputs = method(model, *inputs, **options)
            for each in outputs if isinstance(outputs, list) else [outputs]:
                now += 1e-4 * len(each) * (3 if each.requires_grad else 1)
            return outputs

        return run

    with pytest.MonkeyPatch.context() as patch:
        for name in ("encode", "connect", "run_decoder"):
            patch.setattr(Composed, name, counted(getattr(Composed, name)))
        patch.setattr(Whisper, "encode", counted(Whisper.encode))
        patch.setattr(time, "perf_counter", lambda: now)
        yield


@pytest.fixture(scope="module")
def forecast(job, tmp_path_factory):
    def plan(settings=None, cache=None, **changes):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("EARTUNE_CACHE", str(cache or tmp_path_factory.mktemp("cold")))
            return eartune.plan(
                **job | {"rival": "none"} | changes | {"settings": job["settings"] | SETTINGS | (settings or {})}
            )["run"]

    return plan


@pytest.fixture(scope="module")
def planned(forecast):
    return forecast()


@pytest.fixture(scope="module")
def real(job, tmp_path_factory):
    """A folder with a run that began with a cold cache, and that cache."""
    folder = tmp_path_factory.mktemp("real")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("EARTUNE_CACHE", str(folder / "cache"))
        eartune.finetune(**job | {"rival": "none", "settings": job["settings"] | SETTINGS}, out=folder / "run")
    return folder


def growth(forecast, planned):
    return {stage: seconds / planned["seconds"][stage] for stage, seconds in forecast["seconds"].items()}


def test_the_steps_and_sizes_are_the_real_runs(planned, real):
    report = read_json(real / "run/report.json")
    train, data = report["settings"]["recipe"]["train"], report["data"]["train"]
    for forecast in (planned, report["plan"]):
        assert forecast["steps"] == len(report["curves"]["loss"])
        assert forecast["rows"] == data["rows"] and 3600 * forecast["hours"] == pytest.approx(data["seconds"])
        assert forecast["parts"] == report["model"]["parts"]
        for name in ("epochs", "tokens_per_step", "tokens_per_pack"):
            assert forecast[name] == train[name]
        # The cache also holds dev and test, which are five sixths of train.
        cached = sum(file.stat().st_size for file in (real / "cache").rglob("*.safetensors"))
        assert 0.4 * cached < 1e9 * forecast["cache_gb"] < cached
        kept = sum(file.stat().st_size for file in (real / "run").rglob("*.safetensors"))
        assert kept < 1e9 * forecast["disk_gb"] < 5 * kept


def test_the_times_are_near_the_real_runs(planned, real):
    report = read_json(real / "run/report.json")
    timing = report["timing"]
    for forecast in (planned, report["plan"]):
        assert forecast["train_seconds"] == pytest.approx(timing["train_seconds"], rel=0.1)
        assert sum(map(forecast["seconds"].get, DECODING)) == pytest.approx(timing["decode_seconds"], rel=0.2)
        assert forecast["total_seconds"] == pytest.approx(timing["total_seconds"], rel=0.2)


def test_twice_the_epochs_double_the_steps_and_nothing_else(forecast, planned):
    longer = forecast({"train.epochs": 2 * planned["epochs"]})
    assert longer["steps"] == pytest.approx(2 * planned["steps"], abs=2)
    assert growth(longer, planned) == pytest.approx(dict.fromkeys(planned["seconds"], 1) | {"steps": 2}, rel=0.03)


def test_thrice_the_dev_rows_triple_the_candidates_and_add_to_the_baselines(forecast, planned, tmp_path):
    larger = forecast(dev=tones.write_set(tmp_path, "dev", 120, seed=5))
    # The baselines go from 40 + 40 rows to 120 + 40.
    expected = dict.fromkeys(planned["seconds"], 1) | {"candidates": 3, "baselines": 2}
    assert growth(larger, planned) == pytest.approx(expected, rel=0.1)


def test_two_devices_halve_the_work_that_is_shared_and_both_are_paid_for(forecast, planned):
    shared = forecast(devices=2, price=3600)
    expected = dict.fromkeys(planned["seconds"], 0.5) | dict.fromkeys(("start", "alignment", "export"), 1)
    assert growth(shared, planned) == pytest.approx(expected)
    assert shared["steps"] == planned["steps"] and shared["cost"] == pytest.approx(2 * shared["total_seconds"])


def test_a_warm_cache_leaves_nothing_to_encode(forecast, planned, real):
    assert forecast(cache=real / "cache")["seconds"]["encoding"] == 0 < planned["seconds"]["encoding"]


def test_the_default_rival_is_timed_with_its_whole_window(forecast, planned):
    rivalled = forecast(rival=None, price=3600)
    # Each of the 40 test rows fills Whisper's 1,500 frames. So do a few more as it is loaded.
    assert rivalled["seconds"]["rival"] == pytest.approx(40 * 1500 * 1e-4, rel=0.2)
    assert rivalled["cost"] == pytest.approx(planned["total_seconds"] + rivalled["seconds"]["rival"], rel=0.02)


def test_a_run_says_what_is_left_only_after_enough_steps_and_if_it_is_worth_saying():
    seconds = {"start": 50, "baselines": 70, "steps": 1000, "candidates": 30, "test": 20}
    assert seconds_left({"steps": 100, "seconds": seconds}, 40, 10) == 600 + 20 + 20
    assert seconds_left({"steps": 8, "seconds": seconds}, 3, 10) is None
    assert seconds_left({"steps": 100, "seconds": {"steps": 1000, "candidates": 30}}, 100, 30) is None
