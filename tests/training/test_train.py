"""`pcann_tf.train`, from folders to a saved model."""

import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import pcann_tf
from pcann_tf import losses
from pcann_tf.errors import InputError
from pcann_tf.training.step import Learner
from pcann_tf.training.trainer import Trainer

SMALL = {"arch": "fast-4", "epochs": 10, "validation": 0.2, "quiet": True}


def test_the_card_describes_the_model(trained, colours):
    card = json.loads((trained.path / "card.json").read_bytes())
    model = keras.models.load_model(trained.path)
    assert (card["format_version"], card["kind"], card["name"]) == (
        1,
        "classifier",
        "colours-pcann",
    )
    assert card["classes"] == ["<b>green", "=red()", "blé $x^$"]
    assert sorted(map(len, card["groups"])) == [1, 2]
    assert sorted(card["groups"][0] + card["groups"][1]) == card["classes"]
    assert (card["input_shape"], card["params"]) == ([8, 12, 3], model.count_params())
    assert card["image_counts"] == {"train": 39, "test": 12, "validation": 9}
    assert card["metrics"] == {"accuracy": 1.0, "validation_accuracy": 1.0}
    assert card["settings"]["precision"] in ("float32", "bfloat16")
    assert str(colours.parent) not in json.dumps(card)
    assert not model.compiled
    assert sorted(item.name for item in trained.path.parent.iterdir()) == ["logs", "model"]


def test_tensorboard_logs_hold_each_epoch(trained):
    (log,) = (trained.path.parent / "logs").iterdir()
    events = tf.compat.v1.train.summary_iterator(str(log))
    tags = [value.tag for event in events for value in event.summary.value]
    assert tags.count("loss") == tags.count("validation_accuracy") == 10


@pytest.mark.parametrize(
    ("options", "leaves"),
    [
        ({"method": "baseline", "xla": "yes", "precision": "float32"}, 1),
        ({"method": "random", "groups": "2,3", "precision": "bfloat16"}, 3),
        ({"arch": "fast-4x2", "loss": "mixup"}, 2),
        ({"recipe": "paper", "arch": "wrn-10-1", "epochs": 2, "imbalance": "power:1"}, 2),
    ],
)
@pytest.mark.slow
def test_other_ways_to_train_give_the_next_version_in_float32(colours, options, leaves):
    Path("saved_models/mine/4").mkdir(parents=True)
    result = pcann_tf.train(colours, name="mine", **SMALL | options)
    assert result.path == Path("saved_models/mine/5")
    assert len(result.card.groups) == leaves
    assert result.card.metrics["accuracy"] == 1 or "recipe" in options
    model = keras.models.load_model(result.path)
    assert {layer.compute_dtype for layer in model.layers} == {"float32"}


def test_a_run_names_its_classes_before_it_trains(colours, monkeypatch, capsys):
    monkeypatch.setattr(Trainer, "run", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        pcann_tf.train(colours)
    said = capsys.readouterr().err
    assert "Classes: <b>green (16), =red() (16), blé $x^$ (16)" in said
    assert "--arch=cifar100-pcann" in said


def test_like_phases_share_a_step_but_not_its_momentum(colours, monkeypatch):
    learners, learn = [], Learner.learn

    def watched(learner, seed, step, *rest):
        learners.append((learner, any(slot.numpy().any() for slot in learner.optimizer.means)))
        return learn(learner, seed, step, *rest)

    monkeypatch.setattr(Learner, "learn", watched)
    pcann_tf.train(colours, method="baseline", arch="mlp-4", epochs=4, quiet=True)
    used, has_momentum = zip(*learners, strict=True)
    assert len(set(used)) == 1
    assert (len(used), has_momentum.count(False)) == (12, 3)


def test_a_loss_that_is_not_finite_saves_nothing(colours, monkeypatch):
    monkeypatch.setattr(losses.CrossEntropy, "of_targets", lambda _, __, z: z[:, 0] * np.nan)
    with pytest.raises(InputError, match="loss became nan"):
        pcann_tf.train(colours, out="model", **SMALL)
    assert not list(Path().iterdir())


def test_out_is_never_overwritten():
    Path("taken").mkdir()
    Path("taken/mine.txt").write_text("keep")
    with pytest.raises(InputError, match="not empty"):
        pcann_tf.train("no such data", out="taken")
    assert Path("taken/mine.txt").read_text() == "keep"


def test_more_groups_than_classes_is_refused(colours):
    with pytest.raises(InputError, match="4 groups from 3 classes"):
        pcann_tf.train(colours, groups=4)
