"""Splits that reach below the classifier: `split` against `mask`, which Keras itself computes."""

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from keras import layers, ops

import pcann_tf
from pcann_tf.graph.tracing import multiply_adds
from pcann_tf.grouping.assignments import hardened_ends
from pcann_tf.grouping.planning import groups_by_stage
from pcann_tf.layers import GroupAssignment, GroupedDense


def randomize(model, seed=0):
    """No bias is zero and no statistic trivial, and the assignments make uneven groups."""
    rng = np.random.default_rng(seed)
    for weight in model.weights:
        if weight.name == "moving_variance":
            weight.assign(rng.uniform(0.5, 2, weight.shape))
        elif not weight.name.endswith("kernel"):
            weight.assign(rng.normal(0.3, 0.5, weight.shape))
    return model


def assert_exact(model, groups, start=None, seed=0):
    x = np.random.default_rng(seed).normal(size=(4, *model.input_shape[1:])).astype("float32")
    grouped = randomize(pcann_tf.group(model, groups, start), seed)
    dense, tree = pcann_tf.mask(grouped), pcann_tf.split(grouped)
    np.testing.assert_allclose(tree(x), dense(x), atol=1e-4, rtol=1e-5)
    assert np.abs(dense(x) - grouped(x)).max() > 1e-3
    kernels = (w.numpy() for w in dense.weights if w.name.endswith("kernel"))
    zeros = sum(int((kernel == 0).sum()) for kernel in kernels)
    assert tree.count_params() == dense.count_params() - zeros
    return grouped, tree, x


def conv(x, filters, **options):
    return layers.Conv2D(filters, 3, padding="same", **options)(x)


def squeeze_and_excite(x, width):
    gate = layers.Dense(width, "tanh")(layers.GlobalAveragePooling2D()(x))
    gate = layers.Reshape((1, 1, -1))(layers.Dense(x.shape[-1], "sigmoid")(gate))
    return layers.Multiply()([x, gate])


def nested(x, width):
    inner = [layers.Conv2D(width, 1, name="twin"), layers.BatchNormalization(name="twin_norm")]
    return keras.Sequential(inner)(x)


BLOCKS = {
    "conv": lambda x, width: conv(x, width, activation="elu", strides=2),
    "depthwise": lambda x, width: layers.DepthwiseConv2D(2, 1, "same", 1 + width % 2)(x),
    "separable": lambda x, w: layers.SeparableConv2D(w, 3, 1, "same", depth_multiplier=2)(x),
    "norm": lambda x, width: layers.PReLU(shared_axes=[1, 2])(layers.BatchNormalization()(x)),
    "pool": lambda x, width: layers.MaxPooling2D(2)(layers.ZeroPadding2D(1)(x)),
    "dropout": lambda x, width: layers.Dropout(0.3, (None, 1, 1, x.shape[-1]), seed=1)(x),
    "residual": lambda x, width: x + conv(conv(x, width, activation="silu"), x.shape[-1]),
    "projection": lambda x, width: layers.Add()([conv(x, width), layers.Conv2D(width, 1)(x)]),
    "dense block": lambda x, width: layers.Concatenate()([x, conv(x, width)]),
    "side by side": lambda x, width: ops.concatenate([x, conv(x, x.shape[-1])], axis=1),
    "arithmetic": lambda x, width: x * ops.sigmoid(x + 3.0) * 0.5,
    "excite": squeeze_and_excite,
    "nested": nested,
}
HEADS = {
    "flatten": layers.Flatten,
    "average": layers.GlobalAveragePooling2D,
    "mean": lambda: lambda x: ops.mean(x, axis=(1, 2)),
}


def graph_of(blocks, head, activation=None):
    inputs = keras.Input((5, 4, 3))
    x = layers.Conv2D(6, 1, name="first")(layers.Conv2D(7, 1)(inputs))
    for name, width in blocks:
        x = BLOCKS[name](x, width)
    x = layers.Dense(9, "tanh", name="hidden")(HEADS[head]()(x))
    return keras.Model(inputs, layers.Dense(7, activation, name="head")(x))


@settings(max_examples=20)
@given(
    st.lists(st.tuples(st.sampled_from(sorted(BLOCKS)), st.integers(5, 9)), min_size=1, max_size=4),
    st.sampled_from(sorted(HEADS)),
    st.lists(st.integers(2, 5), min_size=3, max_size=3).map(sorted),
    st.integers(0, 99),
)
def test_random_graphs(blocks, head, counts, seed):
    keras.utils.set_random_seed(seed)
    groups = dict(zip(("first", "hidden", "head"), counts, strict=True))
    assert_exact(graph_of(blocks, head), groups, seed=seed)


def test_every_block_together_survives_saving():
    keras.utils.set_random_seed(0)
    model = graph_of([(name, 6) for name in [*BLOCKS, "nested"]], "flatten", "softmax")
    grouped, tree, x = assert_exact(model, {"first": 2, "hidden": 3, "head": 5})
    np.testing.assert_allclose(np.sum(tree(x), axis=1), 1, atol=1e-6)
    grouped.save("grouped.keras")
    tree.save("tree.keras")
    reloaded = keras.models.load_model("grouped.keras")
    assert reloaded.count_params() == grouped.count_params()
    for again in (pcann_tf.split(reloaded), keras.models.load_model("tree.keras")):
        np.testing.assert_allclose(again(x), tree(x), atol=1e-6)


def sums_of_unlike_parts():
    inputs = keras.Input((4, 4, 5))
    x = layers.Conv2D(6, 1, name="first")(inputs)
    left, right = (layers.Concatenate()([conv(x, n), conv(x, 9 - n)]) for n in (3, 6))
    return keras.Model(inputs, layers.Dense(4)(layers.Flatten()(left + right)))


def gated_by_the_trunk():
    inputs = keras.Input((4, 4, 5))
    gate = layers.Conv2D(1, 1)(inputs)
    x = layers.Conv2D(6, 1, name="first")(inputs * gate) * gate
    return keras.Model(inputs, layers.Dense(4)(layers.Flatten()(x)))


def chain(shape, *parts):
    return lambda: keras.Sequential([keras.Input(shape), *parts, layers.Flatten(), layers.Dense(4)])


FIRST = {"data_format": "channels_first"}
OTHER_GRAPHS = {
    "sums of unlike parts": sums_of_unlike_parts,
    "gated by the trunk": gated_by_the_trunk,
    "fixed groups": chain(
        (4, 4, 5), layers.Conv2D(8, 1, name="first"), layers.Conv2D(12, 3, groups=4)
    ),
    "sequences": chain(
        (9, 4), layers.Conv1D(6, 2, name="first"), layers.SeparableConv1D(5, 2), layers.MaxPool1D()
    ),
    "volumes": chain((3, 3, 3, 4), layers.Conv3D(6, 2, name="first")),
    "channels first": chain(
        (4, 5, 5), layers.Conv2D(6, 2, name="first", **FIRST), layers.BatchNormalization(axis=1)
    ),
}


@pytest.mark.parametrize("kind", OTHER_GRAPHS)
def test_other_graphs(kind):
    assert_exact(OTHER_GRAPHS[kind](), 2, "first")


@pytest.fixture(scope="module")
def hierarchy():
    model = pcann_tf.models.build("wrn-10-1", (8, 8, 3), 9)
    return assert_exact(model, groups_by_stage(model, [2, 4, 4]))


def test_a_residual_stage_has_one_assignment_for_its_stream_and_one_in_each_block(hierarchy):
    grouped, *_ = hierarchy
    logits = sorted(tuple(weight.shape) for weight in grouped.weights if weight.name == "logits")
    assert logits == [(2, 16), (2, 32), (4, 9), (4, 32), (4, 64), (4, 64)]
    parent = grouped.get_layer("stage2_block1_conv2").output_assignment.probabilities
    children = np.array(grouped.get_layer("stage3_block1_conv1").input_assignment.probabilities)
    np.testing.assert_allclose(parent, children.reshape(2, 2, 32).sum(axis=1), atol=1e-6)


def test_each_branch_is_a_model_of_its_own(hierarchy):
    grouped, tree, x = hierarchy
    tree.save("tree.keras")
    tree = keras.models.load_model("tree.keras")
    groups, shared, logits = pcann_tf.class_groups(tree), pcann_tf.trunk(tree), np.array(tree(x))
    assert groups == pcann_tf.class_groups(grouped)
    assert shared.output_shape == (None, 8, 8, 16)
    wholes, heads = pcann_tf.branches(tree), pcann_tf.branches(tree, with_trunk=False)
    for classes, whole, head in zip(groups, wholes, heads, strict=True):
        np.testing.assert_allclose(whole(x), logits[:, classes], atol=1e-5)
        np.testing.assert_allclose(head(shared(x)), logits[:, classes], atol=1e-5)
        assert shared.count_params() + head.count_params() == whole.count_params()
    heads[0].save("head.keras")
    assert keras.models.load_model("head.keras").count_params() < tree.count_params() / 2


@pytest.mark.parametrize(
    ("counts", "weights", "work"), [([1, 2, 2], 0.38, 0.17), ([2, 4, 4], 0.67, 0.43)]
)
def test_what_a_split_removes_from_a_wide_resnet(counts, weights, work):
    model = pcann_tf.models.build("wrn-16-8", (32, 32, 3), 100)
    tree = pcann_tf.split(pcann_tf.group(model, groups_by_stage(model, counts)))
    assert 1 - tree.count_params() / model.count_params() == pytest.approx(weights, abs=0.01)
    assert 1 - multiply_adds(tree) / multiply_adds(model) == pytest.approx(work, abs=0.01)


def perceptron(*widths):
    named = [layers.Dense(width, "relu", name=f"layer{n}") for n, width in enumerate(widths[:-1])]
    return keras.Sequential([keras.Input((12,)), *named, layers.Dense(widths[-1], name="head")])


def test_seeding_follows_planted_blocks_backwards():
    model, rng = perceptron(12, 12, 12), np.random.default_rng(0)
    planted = [rng.permutation(12) % 2 for _ in range(4)]
    for layer, inputs, outputs in zip(model.layers, planted, planted[1:], strict=False):
        layer.kernel.assign(rng.uniform(0, 0.1, (12, 12)) + (inputs[:, None] == outputs))
    grouped = pcann_tf.group(model, 2, "layer0")
    found = [hardened_ends(grouped.get_layer(layer.name))[0] for layer in model.layers]
    flip = planted[-1][0]  # the first class is in group 0
    np.testing.assert_array_equal(found, np.array(planted[:-1]) ^ flip)


def test_the_penalties_are_means_over_layers_and_assignments():
    def penalty(**strengths):
        zeros = {"weight_strength": 0, "disjoint_strength": 0, "balanced_strength": 0}
        grouped = pcann_tf.group(model, 2, "layer0", seeding="none", **zeros | strengths)
        grouped(np.zeros((1, 12)))
        return float(sum(grouped.losses))

    model = perceptron(30, 20, 10)
    for layer in model.layers:
        layer.kernel.assign(np.full(layer.kernel.shape, layer.kernel.shape[0] ** -0.5))
    for name in ("weight_strength", "disjoint_strength", "balanced_strength"):
        assert penalty(**{name: 3}) == pytest.approx(3, rel=0.01)


def test_plain_fit_makes_a_deep_split_nearly_free_even_from_frozen_layers():
    keras.utils.set_random_seed(0)
    rng, model = np.random.default_rng(0), perceptron(32, 32, 32, 4)
    y = np.arange(256) % 4
    x = rng.normal(size=(4, 12))[y] + 0.2 * rng.normal(size=(256, 12))
    model.trainable = False
    grouped = pcann_tf.group(model, {"layer1": 2, "head": 4}, data=(x, y))
    grouped.compile(keras.optimizers.Adam(0.01), keras.losses.SparseCategoricalCrossentropy(True))
    grouped.fit(x, y, epochs=20, verbose=0)
    assert np.mean(np.argmax(pcann_tf.split(grouped)(x), axis=1) == y) > 0.99
    np.testing.assert_array_equal(grouped.get_layer("layer0").kernel, model.layers[0].kernel)


def test_a_hand_built_model_splits_where_its_layers_share_assignments():
    def build(shared):
        ends = {"output_assignment": shared}, {"input_assignment": shared}
        parts = [GroupedDense(8, "relu", **ends[0]), GroupedDense(4, **ends[1])]
        return randomize(keras.Sequential([keras.Input((6,)), *parts]))

    model, x = build(GroupAssignment(8)), np.ones((1, 6))
    np.testing.assert_allclose(pcann_tf.split(model)(x), pcann_tf.mask(model)(x), atol=1e-5)
    with pytest.raises(ValueError, match="but not their assignment"):
        pcann_tf.split(build(None))
