"""Logical devices must be made before TensorFlow starts, so these runs have their own process."""

import json

import pytest

import pcann_tf
from pcann_tf.errors import InputError

ON_TWO = """
import json
import keras, numpy as np, tensorflow as tf
two = [tf.config.LogicalDeviceConfiguration()] * 2
tf.config.set_logical_device_configuration(tf.config.list_physical_devices("CPU")[0], two)
import pcann_tf
from pcann_tf.settings import RuleSettings
from pcann_tf.training.devices import strategy_for
from pcann_tf.training.step import Engine, Learner, classification
"""
UPDATES = """
rng = np.random.default_rng(0)
x, y = rng.normal(size=(8, 4, 4, 16)), np.eye(4)[rng.integers(4, size=8)]
batch = [item.astype("float32") for item in (x, y, np.arange(1, 9))]

def step(devices, xla, rule):
    with strategy_for(devices).scope():
        keras.utils.set_random_seed(0)
        parts = [keras.layers.Conv2D(6, 3, padding="same", activation="tanh")]
        parts += [keras.layers.Flatten(), keras.layers.Dense(4, kernel_regularizer="l2")]
        model = pcann_tf.group(keras.Sequential([keras.Input(x.shape[1:]), *parts]))
        before = np.concatenate(model.get_weights(), axis=None)
        score = classification(pcann_tf.losses.CrossEntropy(reduction="mean_with_sample_weight"))
        engine, settings = Engine("float32", xla, xla), RuleSettings(rule)
        learner = Learner(model, keras.optimizers.SGD(), x.shape, score, engine, settings)
        scores = learner.learn(0, 0, 1.0, *batch)
        return [*scores, *(np.concatenate(model.get_weights(), axis=None) - before).tolist()]

cases = [(False, "backprop"), (True, "strict")]
print(json.dumps([[step(devices, *case) for devices in (1, 2)] for case in cases]))
"""
DEFAULT_RUN = """
card = pcann_tf.train(devices=2, epochs=6, quiet=True, out="model").card
print(json.dumps([card.metrics["accuracy"], len(card.groups)]))
"""


@pytest.fixture
def on_two_devices(run_python, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")

    def run(code):
        done = run_python("-c", ON_TWO + code)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@pytest.mark.slow
def test_two_devices_give_the_update_of_one(on_two_devices):
    for one, two in on_two_devices(UPDATES):
        assert max(map(abs, one[2:])) > 0.01
        assert two == pytest.approx(one, abs=2e-5)


@pytest.mark.slow
def test_the_default_network_trains_as_well_on_two(on_two_devices):
    accuracy, groups = on_two_devices(DEFAULT_RUN)
    assert accuracy > 0.98
    assert groups == 2


def test_missing_devices_are_named():
    with pytest.raises(InputError, match="devices is 9, but TensorFlow has only"):
        pcann_tf.train(devices=9)
