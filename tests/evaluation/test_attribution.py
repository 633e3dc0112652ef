import keras
import numpy as np
import pytest
from keras import layers

import pcann_tf
from pcann_tf.evaluation.attribution import METHODS, Explainer
from pcann_tf.evaluation.command import METHODS as METHOD_NAMES
from pcann_tf.evaluation.subjects import Subject


@pytest.fixture(scope="module")
def colour_counter():
    """Logit c is the mean of channel c, over 40."""
    parts = [layers.Conv2D(3, 1, use_bias=False), layers.GlobalAveragePooling2D(), layers.Dense(3)]
    model = keras.Sequential([keras.Input((16, 24, 3)), *parts])
    model.set_weights([np.eye(3)[None, None], np.eye(3) / 40, np.zeros(3)])
    return Explainer(
        Subject("counter", keras.Model(model.inputs[0], model.outputs[0]), list("rgb"))
    )


@pytest.mark.parametrize("method", METHOD_NAMES)
@pytest.mark.parametrize("column", [0, 1])
def test_each_map_finds_the_evidence_for_its_class(colour_counter, method, column):
    image = np.zeros((16, 24, 3), np.uint8)
    spots = [np.s_[3:6, 15:21], np.s_[9:15, 3:6]]
    for channel, spot in enumerate(spots):
        image[(*spot, channel)] = 255
    heat = METHODS[method][0](colour_counter, image, column)
    assert heat.shape == (16, 24)
    assert heat[spots[column]].max() == heat.max() == 1
    assert heat[spots[1 - column]].max() < 0.05


def test_grad_cam_is_cut_at_the_threshold(colour_counter):
    image = np.zeros((16, 24, 3), np.uint8)
    image[0, :3, 0] = (200, 100, 70)
    np.testing.assert_allclose(colour_counter.grad_cam(image, 0)[0, :4], [1, 0.5, 0, 0], atol=1e-6)


def test_grad_cam_joins_the_branches_of_a_deep_tree():
    keras.utils.set_random_seed(0)
    grouped = pcann_tf.group(pcann_tf.models.build("fast-4", (16, 16, 3), 4), 2, "stage3_conv0")
    image = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    of_tree, of_masked = (
        [Explainer(Subject("", model, list("abcd"))).grad_cam(image, column) for column in range(4)]
        for model in (pcann_tf.split(grouped), pcann_tf.mask(grouped))
    )
    assert np.max(of_tree) == 1
    np.testing.assert_allclose(of_tree, of_masked, atol=1e-3)
