"""Files that an earlier release stored. Never make them anew: a new version gets a new folder."""

import json
from dataclasses import asdict
from pathlib import Path

import keras
import pytest
import tensorflow as tf

import pcann_tf
from pcann_tf.inference import Classifier
from pcann_tf.publishing.card import Card
from pcann_tf.settings import Settings
from pcann_tf.studies.results import StudyResults
from pcann_tf.studies.runs import Run, read_evaluation, read_record
from pcann_tf.training import checkpoint

STORED = Path(__file__).parent / "stored" / "1"
# Of the 359 held-out digits, the stored model gets 145 right.
ACCURACY = pytest.approx(145 / 359)


@pytest.fixture(scope="module")
def digits():
    return pcann_tf.load_data("digits").test


@pytest.mark.parametrize("name", ["saved_model", "zoo/digits", "model.tflite"])
def test_a_model_gives_its_recorded_accuracy(name, digits):
    stored = pcann_tf.zoo.find(STORED / name)
    assert stored.card.metrics["accuracy"] == ACCURACY
    assert stored.classifier().accuracy(digits) == ACCURACY


def test_a_saved_folder_opens_both_ways(digits):
    assert Classifier(keras.models.load_model(STORED / "saved_model")).accuracy(digits) == ACCURACY
    served = tf.saved_model.load(STORED / "saved_model")
    labels = served.signatures["serving_default"](images=digits.images[:].astype("float32"))[
        "label"
    ]
    assert (labels.numpy().astype(int) == digits.labels).mean() == ACCURACY


def test_a_card_is_read_whole_and_its_settings_are_still_valid():
    written = json.loads((STORED / "saved_model/card.json").read_bytes())
    card = Card.read(STORED / "saved_model")
    assert {key: asdict(card)[key] for key in written} == written
    assert Settings(**card.settings).arch == "mlp-8"


def test_a_checkpoint_opens_and_can_be_split():
    state, seconds = checkpoint.load(STORED / "checkpoint")
    assert (state.step, len(state.history.epochs), round(seconds, 2)) == (57, 5, 5.28)
    assert int(state.optimizer_values[0]) == 12
    assert pcann_tf.split(state.model).count_params() == 714


def test_results_open():
    assert read_evaluation(STORED / "evaluation")["accuracy: top-1"] == ACCURACY
    tasks, episodes = (read_record(Run(k, k, {}), STORED) for k in ("incremental", "fewshot"))
    assert tasks.metrics["average_accuracy"] == pytest.approx(0.1978, abs=1e-4)
    assert episodes.metrics == {"2-way": pytest.approx(0.8133, abs=1e-4)}
    study = StudyResults.read(STORED / "study/results.json")
    assert study.tables[0].rows[0].cells[0].mean == pytest.approx(0.984, abs=1e-4)
