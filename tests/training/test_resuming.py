"""A run that stops, for whatever reason, is neither lost nor mixed up with another."""

import errno
import json
import shutil
import signal
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import pcann_tf
from pcann_tf.cli.main import main
from pcann_tf.errors import InputError
from pcann_tf.training import run
from pcann_tf.training.progress import ProgressDisplay

SMALL = {"arch": "fast-4", "epochs": 10, "validation": 0.2, "quiet": True}
# Random layers in the network and in the augmentation, and 20 steps: 8 grouped, 12 split.
RANDOM = {"arch": "own.keras", "preprocessing": "tf", "augment": "rotation", "groups": "2,2"}
RANDOM |= {"epochs": 13, "quiet": True}

KILLED = """
import json, os, signal, sys
import numpy as np
import pcann_tf
from pcann_tf.runtime import start_tensorflow
start_tensorflow()
from pcann_tf.training import progress, run

data, options, step, is_in_save = json.loads(sys.argv[1])
run.SECONDS_BETWEEN_CHECKPOINTS = run.MOST_SECONDS_UNSAVED = 0
def die(*_, **__):
    os.kill(os.getpid(), signal.SIGKILL)
def update(self, done, record):
    print(done, flush=True)
    if done == step:
        setattr(np, "savez", die) if is_in_save else die()
progress.ProgressDisplay.update = update
pcann_tf.train(data, **options)
"""


@pytest.fixture
def _own_file():
    parts = [layers.Conv2D(6, 3), layers.BatchNormalization(), layers.Dropout(0.3)]
    parts += [layers.Flatten(), layers.Dense(8, "tanh"), layers.Dropout(0.3), layers.Dense(2)]
    keras.Sequential([keras.Input((8, 12, 3)), *parts]).save("own.keras")


def assert_same_weights(first, second):
    weights = (keras.models.load_model(item.path).get_weights() for item in (first, second))
    for found, expected in zip(*weights, strict=True):
        np.testing.assert_array_equal(found, expected)


def unfinished():
    return sorted(Path("saved_models").glob("*/.unfinished-*"))


def stop_after(monkeypatch, last, action=None):
    """Save at every step, and stop at step `last`. Returns the steps that were taken."""
    seen = []

    def update(self, step, record):
        seen.append(step)
        if step == last and action is None:
            raise KeyboardInterrupt
        if step == last:
            action()

    monkeypatch.setattr(run, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    monkeypatch.setattr(run, "MOST_SECONDS_UNSAVED", 0)
    monkeypatch.setattr(ProgressDisplay, "update", update)
    return seen


@pytest.mark.usefixtures("_own_file")
@pytest.mark.slow
def test_sigkill_in_each_stage_and_during_a_save(colours, run_python):
    for last, is_in_save, first in ((4, False, 1), (10, True, 5), (16, False, 11)):
        result = run_python("-c", KILLED, json.dumps([str(colours), RANDOM, last, is_in_save]))
        assert result.returncode == -signal.SIGKILL, result.stderr
        assert result.stdout.split() == [str(step) for step in range(first, last + 1)]
        assert len(list(unfinished()[0].glob(".incomplete-*"))) == is_in_save
    resumed = pcann_tf.train(colours, **RANDOM)
    assert not unfinished()
    assert_same_weights(resumed, pcann_tf.train(colours, **RANDOM))


@pytest.mark.slow
def test_an_interrupted_run_goes_on_to_the_same_model(trained, colours, monkeypatch):
    monkeypatch.setattr(run, "SECONDS_BETWEEN_CHECKPOINTS", 0)
    stops, seen = [4, 8], []

    def interrupt(self, step, record):
        seen.append(step)
        if record and stops and int(record.epoch) == stops[0]:
            stops.pop(0)
            raise KeyboardInterrupt

    monkeypatch.setattr(ProgressDisplay, "update", interrupt)
    for _ in range(2):  # once while grouping, and once after the split
        with pytest.raises(KeyboardInterrupt) as caught:
            pcann_tf.train(colours, **SMALL)
        assert "same command" in caught.value.__notes__[0]
        assert not list(Path("saved_models/colours-pcann").glob("[0-9]*"))
    resumed = pcann_tf.train(colours, **SMALL)
    assert seen == list(range(1, len(seen) + 1))
    assert list(Path("saved_models/colours-pcann").iterdir()) == [
        Path("saved_models/colours-pcann/1")
    ]
    assert_same_weights(resumed, trained)


@pytest.mark.usefixtures("_own_file")
def test_other_settings_data_or_weights_start_a_run_of_their_own(colours, monkeypatch):
    shutil.copytree(colours, "colours")
    seen = stop_after(monkeypatch, 1)

    def change_weights():
        model = keras.models.load_model("own.keras")
        model.weights[0].assign_add(np.ones(model.weights[0].shape))
        model.save("own.keras")

    changes = [
        lambda: None,
        lambda: {"seed": 1},
        lambda: Path("colours/=red()/0.png").unlink(),
        change_weights,
    ]
    for change in changes:
        with pytest.raises(KeyboardInterrupt):
            pcann_tf.train("colours", **RANDOM | (change() or {}))
    assert seen == [1] * len(unfinished()) == [1] * len(changes)


@pytest.mark.usefixtures("_own_file")
@pytest.mark.slow
def test_two_runs_with_one_name_do_not_collide(colours, monkeypatch):
    options, others = RANDOM | {"epochs": 1, "augment": None}, []

    def start_others():
        with pytest.raises(InputError, match="in progress in another process"):
            pcann_tf.train(colours, **options)
        monkeypatch.setattr(ProgressDisplay, "update", lambda *_: None)
        others.append(pcann_tf.train(colours, seed=1, **options))

    stop_after(monkeypatch, 1, start_others)
    first = pcann_tf.train(colours, **options)
    seeds = {item.path.name: item.card.settings["seed"] for item in (first, *others)}
    assert seeds == {"1": 1, "2": 0}


@pytest.mark.usefixtures("_own_file")
def test_a_full_disk_leaves_the_last_good_checkpoint(colours, monkeypatch, capsys):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    command = ["train", f"--data={colours}", "--arch=own.keras", "--preprocessing=tf"]
    with monkeypatch.context() as patch:
        stop_after(patch, 2, lambda: patch.setattr(np, "savez", full))
        assert main(command) == 1
    assert capsys.readouterr().err.splitlines()[-2:] == [
        "error: [Errno 28] No space left on device",
        "Run the same command again to go on from the last checkpoint.",
    ]
    (work,) = unfinished()
    assert [item.name for item in work.iterdir() if item.is_dir()] == ["2"]

    seen = stop_after(monkeypatch, 3)
    assert (main(command), seen) == (130, [3])
    assert "Stopped. Run the same command again to go on" in capsys.readouterr().err

    (work / "3" / "optimizer.npz").write_text("damaged")
    assert main(command) == 1
    assert f"Delete {work} to start afresh" in capsys.readouterr().err
