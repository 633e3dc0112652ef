import keras
import numpy as np
import pytest
import tensorflow as tf

import pcann_tf
from pcann_tf import models
from pcann_tf.graph.blocks import blocks
from pcann_tf.graph.lowering import lower
from pcann_tf.graph.populations import apart, interleaved
from pcann_tf.graph.tracing import trace

SHAPE, CLASSES, COUNT = (8, 8, 3), 4, 3
VIEWS = np.random.default_rng(0).uniform(0, 255, (COUNT, 5, *SHAPE)).astype("float32")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    return models.build(f"fast-2x{COUNT}", SHAPE, CLASSES)


def alone(model, number):
    """An ordinary network with the weights of one population."""
    single = models.build("fast-2", SHAPE, CLASSES)
    for layer in single.layers:
        if layer.name == "classifier":
            kernel, bias = model.get_layer("classifier").get_weights()
            layer.set_weights([np.split(kernel, COUNT)[number], bias])
        elif layer.weights:
            prefix = "" if layer.name == "whiten" else f"population{number}_"
            layer.set_weights(model.get_layer(prefix + layer.name).get_weights())
    return single


def test_views_of_one_image_are_in_consecutive_rows():
    assert interleaved([np.array([1, 2]), np.array([10, 20])]).numpy().tolist() == [1, 10, 2, 20]


def test_the_model_gives_the_mean_of_its_populations(model):
    expected = np.mean([alone(model, number)(VIEWS[0]) for number in range(COUNT)], axis=0)
    np.testing.assert_allclose(model(VIEWS[0]), expected, atol=1e-5)


def test_in_training_each_view_is_answered_by_its_own_population(model):
    network, batch = apart(model, COUNT), interleaved(list(VIEWS))
    expected = interleaved([alone(model, number)(view) for number, view in enumerate(VIEWS)])
    np.testing.assert_allclose(network(batch), expected, atol=1e-5)
    lowered = lower(network, tuple(batch.shape), training=False)
    np.testing.assert_allclose(lowered(batch), expected, atol=1e-3)


def test_an_error_reaches_only_the_population_that_made_it(model):
    kernels = [model.get_layer(f"population{n}_stage1_conv0").kernel.value for n in range(COUNT)]
    with tf.GradientTape() as tape:
        second = tf.reduce_sum(apart(model, COUNT)(interleaved(list(VIEWS)))[1::COUNT] ** 2)
    assert [bool(np.any(g)) for g in tape.gradient(second, kernels)] == [False, True, False]


def test_a_tree_is_the_mean_of_its_populations_too(model):
    tree = pcann_tf.split(pcann_tf.group(model, 2))
    answers = np.reshape(apart(tree, COUNT)(interleaved([VIEWS[0]] * COUNT)), (-1, COUNT, CLASSES))
    np.testing.assert_allclose(tree(VIEWS[0]), answers.mean(axis=1), atol=1e-5)


def test_predictive_coding_divides_each_population_as_it_does_one_network(model):
    def kernels(network):
        chain = blocks(trace(network))
        return [
            sum(item.name == "kernel" and item.trainable for item in b.variables) for b in chain
        ]

    assert kernels(alone(model, 0)) == [1] * 8
    assert kernels(apart(model, COUNT)) == [COUNT] * 7 + [1]
