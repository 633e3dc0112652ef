import keras
import numpy as np
import pytest
import tensorflow as tf
from scipy.special import log_softmax

import pcann_tf
from pcann_tf import losses, models
from pcann_tf.errors import InputError
from pcann_tf.graph.voters import can_vote, with_voters
from pcann_tf.grouping.planning import groups_by_stage
from pcann_tf.settings import RuleSettings
from pcann_tf.training.learning_rules import Rule
from pcann_tf.training.step import voting

PIXELS = np.random.default_rng(0).integers(256, size=(3, 16, 24, 3)).astype("float32")


def network(arch, counts=None):
    keras.utils.set_random_seed(0)
    model = models.build(arch, PIXELS.shape[1:], 6, PIXELS)
    model(PIXELS, training=True)  # so that the statistics are not 0 and 1
    return (
        pcann_tf.split(pcann_tf.group(model, groups_by_stage(model, counts))) if counts else model
    )


@pytest.mark.parametrize(
    ("arch", "counts", "positions"),
    [("fast-2", None, 6), ("fast-2", [2], 6), ("fast-2", [2, 2, 3], 6), ("wrn-10-1", None, 24)],
)
def test_the_mean_vote_is_the_model_s_answer(arch, counts, positions):
    model = network(arch, counts)
    last, early = with_voters(model)(PIXELS)
    assert last.shape == early.shape == (3 * positions, 6)
    votes = np.reshape(last, (3, positions, 6))
    assert votes.std(axis=1).min() > 1e-4
    np.testing.assert_allclose(votes.mean(axis=1), model(PIXELS), atol=1e-5)


def test_early_voters_read_the_stage_before_the_last():
    voters = with_voters(network("fast-2"))
    early = {layer.name for layer in keras.Model(voters.input, voters.outputs[1]).layers}
    assert "stage2_add" in early
    assert "stage3_conv0" not in early


def test_only_a_linear_classifier_on_an_average_can_vote(colours):
    assert not can_vote(network("mlp-4"))
    assert not can_vote(pcann_tf.with_cosine_classifier(network("fast-2")))
    with pytest.raises(InputError, match="voters needs a linear classifier"):
        pcann_tf.train(colours, arch="mlp-4", voters="yes")


def test_each_voter_pays_for_its_own_error():
    # The first image's voters disagree, and the surer one is right.
    last = np.array([[3.0, 0], [0, 1], [2, 0], [2, 0]], "float32")
    early = np.array([[1.0, 0], [0, 0]], "float32")
    targets, weights = tf.eye(2), tf.constant([1.0, 3.0])
    loss, accuracy = voting(losses.CrossEntropy())([last, early], targets, weights)
    of_last = -log_softmax(last, axis=1)[range(4), [0, 0, 1, 1]] @ [1, 1, 3, 3] / 4
    of_early = -log_softmax(early, axis=1)[range(2), [0, 1]] @ [1, 3] / 2
    assert float(loss) == pytest.approx(0.8 * of_last + 0.2 * of_early)
    assert float(accuracy) == 0.5


@pytest.mark.parametrize("counts", [None, [2]])
def test_voters_leave_predictive_coding_s_blocks_as_they_are(counts):
    model, settings = network("fast-2", counts), RuleSettings("fixed_pred")
    plain, voters = (
        [{step.name for step in block.steps} for block in Rule(item, settings).chain]
        for item in (model, with_voters(model))
    )
    names = {layer.name for layer in model.layers if layer.weights}
    assert [block & names for block in voters] == [block & names for block in plain]
