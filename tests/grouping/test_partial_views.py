"""The three directions of the population-coding paper's Appendix D."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.graph.lowering import lower
from pcann_tf.grouping import transforms
from pcann_tf.layers import GroupedConv2D, GroupedDense
from pcann_tf.settings import Settings


def in_two_groups(layer, shape):
    """Two inputs and two outputs, with weights (1, 2; 3, 4), paired off in order."""
    model = keras.Sequential([keras.Input(shape), layer, layers.Flatten()])
    layer.kernel.assign(np.reshape([1.0, 2, 3, 4], layer.kernel.shape))
    for end in (layer.input_assignment, layer.output_assignment):
        end.logits.assign(50 * np.eye(2))
    return model


@pytest.mark.parametrize(("bias", "expected"), [(0, [21, 43]), (0.5, [11, 41.5]), (1, [1, 40])])
@pytest.mark.parametrize("kind", ["dense", "convolution", "lowered"])
def test_an_input_hears_less_of_the_other_group_s_error(kind, bias, expected):
    if kind == "dense":
        layer, shape = GroupedDense(2, view_bias=bias), (2,)
    else:
        layer, shape = GroupedConv2D(2, 1, view_bias=bias), (1, 1, 2)
    model, x = in_two_groups(layer, shape), tf.reshape([1.0, -2.0], (1, *shape))
    model = lower(model, x.shape) if kind == "lowered" else model
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = model(x)
    of_inputs, of_kernel = tape.gradient(y, [x, layer.kernel.value], tf.constant([[1.0, 10.0]]))
    np.testing.assert_allclose(y, [[-5, -6]])
    np.testing.assert_allclose(np.ravel(of_inputs), expected)
    np.testing.assert_allclose(np.ravel(of_kernel), [1, 10, -2, -20])


def test_each_layer_has_its_own_strength_and_keeps_it_when_saved():
    names = ("a", "b", "c", "head")
    model = keras.Sequential([keras.Input([4]), *(layers.Dense(4, name=name) for name in names)])
    pcann_tf.group(model, start="a", view_bias={"b": 0.25, "head": 1}).save("grouped.keras")
    grouped = keras.models.load_model("grouped.keras")
    assert [grouped.get_layer(name).view_bias for name in names] == [0.25, 0.25, 0.25, 1]
    x = np.eye(4)
    np.testing.assert_allclose(grouped(x), model(x), atol=1e-6)
    np.testing.assert_allclose(pcann_tf.split(grouped)(x), pcann_tf.mask(grouped)(x), atol=1e-6)
    with pytest.raises(ValueError, match="a layer of its own"):
        GroupedDense(2, "softmax", view_bias=0.5)


def test_errors_group_the_classes_that_are_confused_whatever_their_features():
    model = keras.Sequential([keras.Input([8]), layers.Dense(4, use_bias=False)])
    # The features pair 0 with 1, but the classifier takes 0 for 2, and 1 for 3.
    x = np.hstack([np.eye(4), np.repeat(np.eye(2), 2, 0).repeat(2, 1)])
    model.set_weights([np.vstack([3 * np.eye(4) + 2 * np.roll(np.eye(4), 2, 1), np.zeros((4, 4))])])
    for seeding, groups in {"similarity": [[0, 1], [2, 3]], "errors": [[0, 2], [1, 3]]}.items():
        grouped = pcann_tf.group(model, data=(x, np.arange(4)), seeding=seeding)
        assert pcann_tf.class_groups(grouped) == groups
    with pytest.raises(InputError, match="needs data"):
        pcann_tf.group(model, seeding="errors")


@pytest.mark.slow
def test_one_stage_leaves_nothing_for_the_split_to_cut(monkeypatch):
    split, gaps = transforms.split, []

    def watched(grouped):
        x = pcann_tf.load_data("digits").test.images[:16].astype("float32")
        gaps.append(float(np.abs(split(grouped)(x) - grouped(x)).max()))
        return split(grouped)

    monkeypatch.setattr(transforms, "split", watched)
    options = {"stages": 1, "seeding": "errors", "view_bias": "0.2,0.5", "groups": "2,2"}
    card = pcann_tf.train(arch="fast-8", epochs=4, quiet=True, **options).card
    assert gaps == [pytest.approx(0, abs=1e-4)]
    assert [phase["form"] for phase in card.recipe["phases"]] == ["plain", "grouped", "grouped"]
    assert len(card.groups) == 2
    assert card.metrics["accuracy"] > 0.9


@pytest.mark.parametrize(("given", "bias"), [(0.00001, 1e-5), ("5e-1", 0.5), ("1.", 1), (0, 0)])
def test_a_view_bias_is_any_number_from_0_to_1(given, bias):
    assert Settings(view_bias=given).view_biases == [bias]


@pytest.mark.parametrize("given", ["nan", "-0.1", "half", "", 1.01])
def test_other_view_biases_are_refused(given):
    with pytest.raises(InputError, match="from 0 to 1"):
        Settings(view_bias=given)
