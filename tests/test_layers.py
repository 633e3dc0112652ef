import keras
import numpy as np
import pytest

from pcann_tf.layers import GroupAssignment, GroupedConv2D, GroupedDense

X = np.random.default_rng(0).normal(size=(16, 5, 5, 4)).astype("float32")


def hand_built():
    shared = GroupAssignment(6, 3)
    inputs = keras.Input(X.shape[1:])
    x = GroupedConv2D(6, 3, activation="relu", output_assignment=shared, name="conv")(inputs)
    x = keras.layers.GlobalAveragePooling2D()(x)
    return keras.Model(inputs, GroupedDense(4, input_assignment=shared, name="dense")(x))


def test_a_shared_assignment_counts_once_and_survives_saving():
    model = hand_built()
    model.save("model.keras")
    reloaded = keras.models.load_model("model.keras")
    np.testing.assert_array_equal(reloaded(X), model(X))
    # Two kernels and three assignments.
    assert len(model.losses) == len(reloaded.losses) == 5
    assert float(sum(reloaded.losses)) == pytest.approx(float(sum(model.losses)))
    conv, dense = reloaded.get_layer("conv"), reloaded.get_layer("dense")
    assert conv.output_assignment is dense.input_assignment


def test_fit_moves_every_assignment():
    model = hand_built()
    logits = [weight for weight in model.weights if weight.name == "logits"]
    before = [weight.numpy() for weight in logits]
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(X, np.arange(16) % 4, verbose=0)
    assert [(a != b.numpy()).any() for a, b in zip(before, logits, strict=True)] == [True] * 3


def test_output_is_that_of_the_stock_layer():
    grouped, stock = GroupedConv2D(6, 3, strides=2), keras.layers.Conv2D(6, 3, strides=2)
    expected = stock(X)
    grouped.build(X.shape)
    grouped.kernel.assign(stock.kernel)
    np.testing.assert_array_equal(grouped(X), expected)


def test_assignments_stay_float32_under_mixed_precision():
    layer = GroupedDense(4, dtype="mixed_bfloat16")
    assert layer(X).dtype == "bfloat16"
    assert {loss.dtype.name for loss in layer.losses} == {"float32"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: GroupAssignment(2, 3), "from 1 to units"),
        (
            lambda: GroupedDense(4, input_assignment=GroupAssignment(9))(X),
            "has 9 units; it needs 4",
        ),
        (lambda: GroupedDense(4, num_groups=3, input_assignment=GroupAssignment(4)), "one group"),
        (lambda: GroupedConv2D(4, 1, groups=2), "num_groups"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(ValueError, match=message):
        make()
