"""The losses within a run, BALMS's sampler, and the scores on rare classes."""

import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

import pcann_tf
from pcann_tf.data import frequencies, subsets
from pcann_tf.data.dataset import Examples
from pcann_tf.settings import LOSSES
from pcann_tf.training import meta_sampler
from pcann_tf.training.criteria import CRITERIA, criterion_for

COUNTS, RATES = np.array([200, 30, 3]), np.array([0.2, 0.5, 0.9])
LABELS = np.repeat(np.arange(3), COUNTS)


def literal_slots(rates, noise):
    soft = softmax(np.log(rates)[LABELS] + noise, axis=1)
    return meta_sampler.Slots(LABELS[soft.argmax(1)], soft.max(1), soft @ np.eye(3)[LABELS])


def test_mnist_s_long_tail():
    mnist = np.array([5923, 6742, 5958, 6131, 5842, 5421, 5918, 6265, 5851, 5949])
    expected = [5923, 3596, 2156, 1292, 774, 464, 278, 166, 100, 60]
    assert subsets.class_sizes(mnist, 1.0, "exp:100").tolist() == expected


def test_scores_by_frequency():
    labels, correct = np.array([0, 0, 0, 1, 2, 2, 3]), np.array([1, 1, 1, 0, 1, 0, 0], bool)
    assert frequencies.tail_metrics([101, 100, 20, 19], labels, correct) == {
        "balanced_accuracy": 0.375,
        "many_shot_accuracy": 1.0,
        "medium_shot_accuracy": 0.25,
        "few_shot_accuracy": 0.0,
    }
    assert frequencies.tail_metrics([101, 100, 99, 98], labels, correct) == {}


def test_reweighting_is_deferred():
    assert tuple(CRITERIA) == LOSSES
    criterion = criterion_for("ldam", Examples(None, np.repeat([0, 1, 2], [1000, 100, 10])), 0.0)
    early, late = (criterion.batch(None, np.array([0, 2]), at, 0)[2] for at in (0.79, 0.8))
    assert early.tolist() == [1, 1]
    np.testing.assert_allclose(late, [0.028362, 2.700382], atol=1e-6)


def test_slots_are_drawn_as_by_a_gumbel_softmax_over_all_examples():
    rng = np.random.default_rng(0)
    expected = literal_slots(RATES, rng.gumbel(size=(20_000, len(LABELS))))
    found = meta_sampler.draw_slots(RATES, COUNTS, 20_000, rng)
    np.testing.assert_allclose(np.bincount(found.labels) / 20_000, [0.693, 0.26, 0.047], atol=0.01)
    for part in ("soft", "mass"):
        quantiles = (np.quantile(getattr(s, part), [0.25, 0.5, 0.75], 0) for s in (found, expected))
        np.testing.assert_allclose(*quantiles, atol=0.015)


def test_the_sampler_s_gradient_by_finite_differences():
    rng = np.random.default_rng(0)
    noise, effects, logits = (
        rng.gumbel(size=(9, len(LABELS))),
        rng.normal(size=9),
        rng.normal(size=3),
    )
    expected = [
        effects
        @ np.subtract(*(literal_slots(expit(logits + d), noise).soft for d in (h, -h)))
        / 2e-6
        for h in 1e-6 * np.eye(3)
    ]
    slots = literal_slots(expit(logits), noise)
    found = meta_sampler.sampler_gradient(expit(logits), slots, effects)
    np.testing.assert_allclose(found, expected, atol=1e-7)


def test_balms_finds_the_balanced_boundary_within_its_blocks():
    rng, labels = np.random.default_rng(0), np.repeat([0, 1], [3000, 100])
    x = np.c_[rng.normal(2 * labels - 1), np.ones(3100), labels].astype("float32")
    allowed = np.array([[True] * 2, [True] * 2, [False] * 2])
    kernel, rates = meta_sampler.fit_classifier(x, labels, allowed, seed=0)
    slope, offset, leak = kernel[:, 1] - kernel[:, 0]
    assert abs(offset / slope) < 0.3  # cross-entropy's boundary is at log(30) / 2 = 1.7
    assert leak == 0
    assert np.abs(rates - 0.5).max() > 0.01


def test_balms_takes_a_network_whose_layers_have_keras_s_own_names():
    keras.backend.clear_session()  # as in a new process, where no name has a number yet
    options = {"recipe": "long_tail", "arch": "unit_mlp-64", "epochs": 20, "method": "baseline"}
    assert pcann_tf.train(loss="balms", quiet=True, **options).card.metrics["accuracy"] > 0.85


@pytest.mark.parametrize(
    "options",
    [
        {"loss": "ldam", "learning_rule": "fixed_pred"},
        {"loss": "balms", "arch": "fast-8", "recipe": "fast", "epochs": 4, "groups": "2,2"},
        {"loss": "mixup", "learning_rule": "strict", "sweeps": 5, "method": "baseline"},
    ],
)
@pytest.mark.slow
def test_losses_rules_and_groups_combine(options):
    common = {"recipe": "long_tail", "arch": "unit_mlp-128", "epochs": 30, "imbalance": "exp:10"}
    result = pcann_tf.train("digits", quiet=True, **common | options)
    card, model = result.card, keras.models.load_model(result.path)
    assert card.class_counts[::9] == [142, 14]
    assert card.metrics["many_shot_accuracy"] > 0.8
    assert card.metrics.keys() >= {"balanced_accuracy", "medium_shot_accuracy", "few_shot_accuracy"}
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    report = pcann_tf.evaluate(result.path, "digits", tests="accuracy")
    row = report.results.tests["accuracy"].findings.table("accuracy").rows[-1]
    assert row.label == "few-shot"
    assert row.scores[0].value == pytest.approx(card.metrics["few_shot_accuracy"])
