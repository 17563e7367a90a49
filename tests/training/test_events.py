from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from eartune.training.events import scalar_log


def test_tensorboard_reads_the_steps_and_a_restart_replaces_those_that_were_lost(tmp_path):
    for first, steps in ((1, [1, 2, 3, 4]), (3, [3, 4, 5])):
        with scalar_log(tmp_path, first) as log:
            for step in steps:
                log("train/loss", first, step)
    read = [(each.step, each.value) for each in EventAccumulator(str(tmp_path)).Reload().Scalars("train/loss")]
    assert read == [(1, 1), (2, 1), (3, 3), (4, 3), (5, 3)]
