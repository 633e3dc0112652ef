import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import pcann_tf
from pcann_tf.cli.main import main
from pcann_tf.protocols import retention
from pcann_tf.protocols.fisher import fisher
from pcann_tf.protocols.results import summarize
from pcann_tf.protocols.settings import STRENGTHS

SMALL = {"arch": "mlp-64", "epochs": 8, "learning_rate": 0.3, "joint": False, "quiet": True}


def test_the_summary_of_a_matrix():
    expected = {"average_accuracy": 0.8, "backward_transfer": -0.15, "forgetting": 0.175}
    assert summarize([[0.9], [0.95, 0.9], [0.7, 0.8, 0.9]]) == pytest.approx(expected)


def test_fisher_values_equal_those_from_one_example_at_a_time():
    keras.utils.set_random_seed(0)
    parts = [layers.Conv2D(3, 3, 2, "same"), layers.BatchNormalization(), layers.Dropout(0.5)]
    parts += [layers.Flatten(), layers.Dense(4, "tanh"), layers.Dense(3)]
    model = keras.Sequential([keras.Input((6, 5, 2)), *parts])
    x, y = np.random.default_rng(0).normal(size=(7, 6, 5, 2)).astype("float32"), np.arange(7) % 3

    def losses(logits, labels):
        return tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits)

    singles = []
    for row in range(7):
        with tf.GradientTape() as tape:
            loss = losses(model(x[[row]]), y[[row]])
        singles.append(tape.gradient(loss, model.trainable_weights))
    found = fisher(model, [(x[:4], y[:4]), (x[4:], y[4:])], losses)
    for values, gradients in zip(found, zip(*singles, strict=True), strict=True):
        np.testing.assert_allclose(values, np.mean(np.square(gradients), 0), rtol=1e-4, atol=1e-8)


def third_task(name, kept=None):
    """The trunk's kernel goes from (1, 1) to (4, 7), and the classifier's from 0 to its index."""
    inputs = keras.Input([1])
    hidden = layers.Dense(2, use_bias=False, name="trunk")(inputs)
    model = keras.Model(inputs, layers.Dense(6, use_bias=False)(hidden))
    model.set_weights([np.ones((1, 2)), np.zeros((2, 6))])
    method = retention.METHODS[name](model, [np.arange(2), np.arange(2, 4)], 2.0, kept or {})
    model.set_weights([np.array([[4.0, 7.0]]), np.array([np.arange(6) / 4, np.zeros(6)])])
    return method


@pytest.mark.parametrize(
    ("name", "expected"),
    [("sgd", 0), ("ewc", 27), ("imm_mean", 45), ("imm_mode", 45), ("lfl", 45), ("lwf", 3.253047)],
)
def test_penalties(name, expected):
    method, x = third_task(name, {"fisher.trunk.kernel": np.float32([[3, 0]])}), tf.ones((3, 1))
    outputs = retention.with_features(method.model)(x)
    assert float(method.penalty(*outputs, *method.recall(x))) == pytest.approx(expected)


def test_a_teacher_s_max_pool_sees_the_dropout_that_its_student_s_does():
    parts = [layers.Dropout(0.5), layers.MaxPooling2D(), layers.Flatten(), layers.Dropout(0.5)]
    images = x = keras.Input((2, 2, 1000))
    for layer in (*parts, layers.Dense(4)):
        x = layer(x)
    method = retention.LwF(keras.Model(images, x), [np.arange(2)], 1.0, {})
    scoring, training = (method.recall(tf.ones((8, 2, 2, 1000)), mode)[1] for mode in (False, True))
    assert np.all(scoring == 1)
    assert np.mean(training) == pytest.approx(2 * (1 - 0.5**4), abs=0.02)


@pytest.mark.slow
def test_lfl_s_own_strength_keeps_the_paper_s_network_alive():
    results = pcann_tf.incremental(method="lfl", epochs=6, joint=False, quiet=True).results
    assert results.average_accuracy > 0.8


@pytest.mark.parametrize(
    ("name", "kernel", "importance"),
    [("ewc", [4, 7], [3, 0]), ("imm_mean", [2, 3], [4, 0]), ("imm_mode", [1.6, 7], [5, 0])],
)
def test_what_a_task_leaves(name, kernel, importance):
    assert retention.METHODS.keys() == STRENGTHS.keys()
    method = third_task(name, {"fisher.trunk.kernel": np.float32([[4, 0]])})
    method.finish(lambda: [np.float32([[1, 0]]), np.ones((2, 6), "float32")])
    trunk, classifier = method.model.get_weights()
    np.testing.assert_allclose(trunk[0], kernel, rtol=1e-6)
    np.testing.assert_allclose(method.kept["fisher.trunk.kernel"][0], importance)
    assert classifier[0, 4] == 1


@pytest.mark.slow
def test_a_frozen_trunk_forgets_nothing_and_the_command_reports_it(capsys):
    flags = "--method=sgd_f --arch=fast-4 --epochs=3 --learning_rule=fixed_pred --out=out"
    assert main(["incremental", *flags.split()]) == 0
    assert "Forgetting: 0.00 points" in capsys.readouterr().out
    results = json.loads(Path("out/results.json").read_bytes())
    (first,), (again, second) = results["accuracy_matrix"]
    assert again == first > 0.7
    assert second > 0.3  # chance is 0.2
    assert results["tasks"] == [list("01234"), list("56789")]
    assert results["joint_average_accuracy"] > results["average_accuracy"]
    assert f"{second:.2%}" in Path("out/report.html").read_text(encoding="utf-8")
    assert keras.models.load_model("out/model.keras").get_layer("widen").trainable


@pytest.mark.parametrize(
    "options",
    [
        {"method": "lwf", "learning_rule": "fixed_pred", "loss": "focal"},
        {
            "method": "lfl",
            "learning_rule": "strict",
            "sweeps": 6,
            "loss": "mixup",
        },
    ],
)
@pytest.mark.slow
def test_methods_rules_and_losses_combine(options):
    results = pcann_tf.incremental("digits", **SMALL | options).results
    assert results.average_accuracy > 0.5


@pytest.mark.slow
def test_ewc_forgets_less_and_resumes_to_the_same_result(stopped_once):
    plain, whole = (pcann_tf.incremental(method=m, **SMALL).results for m in ("sgd", "ewc"))
    assert whole.forgetting < plain.forgetting
    resumed = stopped_once(pcann_tf.incremental, method="ewc", **SMALL)
    assert resumed.path == Path("reports/digits-incremental/3")
    assert resumed.results.accuracy_matrix == whole.accuracy_matrix
