import keras
import pytest
from keras import layers

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.grouping.planning import groups_by_stage, plan


class OwnDense(layers.Dense):
    pass


def around(middle):
    inputs = keras.Input((4, 6))
    x = layers.Dense(8, name="after")(middle(layers.Dense(8, name="before")(inputs)))
    return keras.Model(inputs, layers.Dense(5, name="head")(layers.Flatten()(x)))


def twice(x):
    layer = layers.BatchNormalization(name="obstacle")
    return layer(layer(x))


OBSTACLES = {
    "layer norm": lambda: layers.LayerNormalization(name="obstacle"),
    "group norm": lambda: layers.GroupNormalization(2, name="obstacle"),
    "unit norm": lambda: layers.UnitNormalization(name="obstacle"),
    "softmax": lambda: layers.Softmax(name="obstacle"),
    "softmax activation": lambda: layers.Dense(8, "softmax", name="obstacle"),
    "gated activation": lambda: layers.Activation("glu", name="obstacle"),
    "lambda": lambda: layers.Lambda(lambda x: x[..., ::-1], name="obstacle"),
    "norm of another axis": lambda: layers.BatchNormalization(axis=1, name="obstacle"),
    "subclass": lambda: OwnDense(8, name="obstacle"),
    "recurrent": lambda: layers.SimpleRNN(8, return_sequences=True, name="obstacle"),
    "reshape": lambda: layers.Reshape((8, 4), name="obstacle"),
    "constants": lambda: layers.Rescaling(list(range(8)), name="obstacle"),
    "shared weights": lambda: twice,
}


@pytest.mark.parametrize("kind", OBSTACLES)
def test_an_obstacle_is_named_with_the_earliest_start_that_works(kind):
    model = around(OBSTACLES[kind]())
    with pytest.raises(InputError, match=r"^'obstacle' .* start that works is 'after'\.$"):
        pcann_tf.group(model, start="before")
    assert [step.name for step in plan(model, 2, "after").layers] == ["after", "head"]


def test_a_layer_too_narrow_for_the_groups_is_named():
    with pytest.raises(InputError, match=r"'after'.* 2 groups from 1 inputs.* is 'head'"):
        pcann_tf.group(around(layers.Dense(1)), start="before")


def test_a_path_past_the_classifier_is_refused():
    inputs = keras.Input((6,))
    hidden = layers.Dense(4, name="hidden")(inputs)
    model = keras.Model(inputs, layers.Add()([layers.Dense(4, name="head")(hidden), hidden]))
    with pytest.raises(InputError, match=r"past the classifier.* is 'head'"):
        pcann_tf.group(model, start="hidden")


def twins():
    parts = [keras.Sequential([layers.Dense(8, name="dense")], name=name) for name in "ab"]
    return keras.Sequential([keras.Input((6,)), *parts, layers.Dense(5, name="head")])


@pytest.mark.parametrize(
    ("groups", "start", "expected"),
    [
        (3, None, [3]),
        (2, "b", [2, 2]),
        (2, "a/dense", [2, 2, 2]),
        ({"b": 2}, None, [2, 2]),
        ({"head": 4, "a": 2}, None, [2, 2, 4]),
        ({"head": 4, "a": 2}, "b", [2, 4]),
        ({"a": 1, "b": 2, "head": 3}, None, [2, 3]),
    ],
)
def test_a_count_holds_from_its_layer_on(groups, start, expected):
    assert list(plan(twins(), groups, start).layers.values()) == expected


@pytest.mark.parametrize(
    ("groups", "start", "message"),
    [
        (2, "dense", "say which: a/dense, b/dense"),
        ({"a": 4, "head": 2}, None, "cannot fall"),
        ({"a": "2"}, None, "whole number"),
        ({}, None, "whole number"),
    ],
)
def test_refusals(groups, start, message):
    with pytest.raises(InputError, match=message):
        plan(twins(), groups, start)


def test_stages_are_the_layers_at_one_resolution():
    model = pcann_tf.models.build("fast-4", (32, 32, 3), 10)
    expected = {"stage2_conv1": 2, "stage3_conv1": 3, "classifier": 4}
    assert groups_by_stage(model, [2, 3, 4]) == expected
    with pytest.raises(InputError, match="only 4 stages"):
        groups_by_stage(model, [2] * 6)
