import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

import pcann_tf
from pcann_tf.errors import InputError

X = np.random.default_rng(0).normal(size=(8, 6, 6, 3)).astype("float32")


def trunk():
    norm = layers.Normalization()
    norm.adapt(3 * X + 1)
    return [keras.Input(X.shape[1:]), norm, layers.Conv2D(12, 3), layers.BatchNormalization()]


def dense_head(**options):
    head = layers.Dense(7, bias_initializer="random_normal", name="head", **options)
    return [layers.Flatten(), layers.Dropout(0.5), head]


def functional():
    inputs = keras.Input(X.shape[1:])
    x = layers.Lambda(lambda x: 2 * x)(layers.Conv2D(3, 1)(inputs) + inputs)
    return keras.Model(
        inputs, layers.Softmax()(layers.Dense(7, use_bias=False)(layers.Flatten()(x)))
    )


def nested():
    inputs = keras.Input(X.shape[1:])
    features = keras.Sequential(trunk())(inputs)
    return keras.Model(inputs, keras.Sequential(dense_head())(features))


def own_functions():
    head = layers.Dense(
        7,
        tf.nn.softmax,
        bias_initializer=keras.initializers.Constant(np.arange(7) / 9),
        kernel_regularizer=squares,
    )
    return keras.Sequential(
        [
            keras.Input(X.shape[1:]),
            layers.Conv2D(4, 3, activation=tf.nn.relu),
            layers.Flatten(),
            head,
        ]
    )


def squares(weights):
    return tf.reduce_sum(weights**2)


MODELS = {
    "own functions": own_functions,
    "sequential": lambda: keras.Sequential(trunk() + dense_head()),
    "softmax": lambda: keras.Sequential(trunk() + dense_head(activation="softmax")),
    "convolution": lambda: keras.Sequential([*trunk(), layers.Conv2D(7, 4), layers.Flatten()]),
    "functional": functional,
    "nested": nested,
}


@pytest.mark.parametrize(
    ("kind", "groups"), [*((kind, 3) for kind in MODELS), *(("softmax", n) for n in (2, 7))]
)
def test_split_equals_mask(kind, groups):
    model = MODELS[kind]()
    grouped = pcann_tf.group(model, groups)
    dense, tree = pcann_tf.mask(grouped), pcann_tf.split(grouped)
    np.testing.assert_allclose(grouped(X), model(X), atol=1e-6)
    np.testing.assert_allclose(tree(X), dense(X), atol=1e-5)
    assert np.abs(dense(X) - model(X)).max() > 1e-2
    assert tree.count_params() < dense.count_params() == model.count_params()


def test_one_group_changes_nothing():
    model = MODELS["sequential"]()
    np.testing.assert_allclose(pcann_tf.split(pcann_tf.group(model, 1))(X), model(X), atol=1e-5)


def test_mask_zeroes_exactly_the_weights_between_groups():
    model = keras.Sequential([keras.Input((4,)), layers.Dense(4, use_bias=False)])
    kernel = np.array([[9, 1, 8, 1], [1, 9, 2, 8], [8, 2, 9, 1], [1, 8, 1, 9]], "float32")
    model.set_weights([kernel])
    grouped = pcann_tf.group(model)
    assert pcann_tf.class_groups(grouped) == [[0, 2], [1, 3]]
    np.testing.assert_array_equal(pcann_tf.mask(grouped).get_weights()[0], kernel * (kernel > 2))


@pytest.mark.parametrize("make", [lambda grouped: grouped, pcann_tf.mask, pcann_tf.split])
def test_results_survive_saving(make):
    model = make(pcann_tf.group(MODELS["softmax"](), {"head": 3}, start="head"))
    model.save("model.keras")
    np.testing.assert_allclose(keras.models.load_model("model.keras")(X), model(X), atol=1e-6)


@pytest.fixture(scope="module")
def families():
    """A model trained on eight classes, of which the even ones are alike, as are the odd ones."""
    rng = np.random.default_rng(0)
    keras.utils.set_random_seed(0)
    y = rng.permutation(512) % 8
    centres = rng.normal(size=(2, 20))[np.arange(8) % 2] + 0.6 * rng.normal(size=(8, 20))
    x = (centres[y] + 0.3 * rng.normal(size=(512, 20))).astype("float32")
    model = keras.Sequential([keras.Input((20,)), layers.Dense(64, "relu"), layers.Dense(8)])
    fit(model, x, y)
    return model, x, y


def fit(model, x, y):
    loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(0.01), loss)
    model.fit(x, y, epochs=10, verbose=0)


class Pairs(keras.utils.PyDataset):
    def __init__(self, x, y):
        super().__init__()
        self.x, self.y = x, y

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return self.x[index::4], self.y[index::4]


@pytest.mark.parametrize(
    "data",
    [
        lambda x, y: (x, y),
        lambda x, y: (x, np.eye(8)[y]),
        lambda x, y: (tf.constant(x), y[:, None].tolist()),
        lambda x, y: tf.data.Dataset.from_tensor_slices((x, y)).batch(32).repeat(),
        lambda x, y: ((x[i::2], y[i::2]) for i in range(2)),
        Pairs,
    ],
)
def test_seeding_finds_the_families(families, data):
    model, x, y = families
    grouped = pcann_tf.group(model, data=data(x, y))
    assert pcann_tf.class_groups(grouped) == [[0, 2, 4, 6], [1, 3, 5, 7]]


def test_without_data_the_classifier_s_weights_decide():
    rng = np.random.default_rng(0)
    model = keras.Sequential([keras.Input((40,)), layers.Dense(9)])
    kernel = rng.normal(size=(40, 3))[:, np.arange(9) % 3] + rng.normal(size=(40, 9))
    model.set_weights([kernel, np.zeros(9)])
    assert pcann_tf.class_groups(pcann_tf.group(model, 3)) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


def test_plain_fit_makes_the_split_free_and_leaves_the_original_alone(families):
    model, x, y = families
    before = model.get_weights()
    grouped = pcann_tf.group(model)
    assert not grouped.compiled
    fit(grouped, x, y)
    kept, whole = (
        np.sum(make.layers[-1].kernel ** 2) for make in (pcann_tf.mask(grouped), grouped)
    )
    assert kept / whole > 0.99
    assert np.mean(np.argmax(pcann_tf.split(grouped)(x), axis=1) == y) > 0.99
    for old, new in zip(before, model.get_weights(), strict=True):
        np.testing.assert_array_equal(old, new)


def test_random_groups_are_seeded_and_stay_fixed(families):
    model, x, y = families
    first, again, other = (pcann_tf.group(model, seeding="random", seed=n) for n in (0, 0, 1))
    fit(first, x, y)
    assert pcann_tf.class_groups(first) == pcann_tf.class_groups(again)
    assert pcann_tf.class_groups(first) != pcann_tf.class_groups(other)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groups": 8}, "8 groups from 7 classes"),
        ({"groups": 0}, "whole number"),
        ({"groups": 2.5}, "whole number"),
        ({"start": "elsewhere"}, "up to the classifier, 'head', is named 'elsewhere'"),
        ({"data": X}, "needs labels"),
        ({"data": (X, np.arange(8))}, "from 0 to 6"),
        ({"data": (X, np.arange(8) % 5)}, r"no example of classes \[5, 6\]"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        pcann_tf.group(MODELS["sequential"](), **options)


def test_a_tree_is_not_grouped_again():
    tree = pcann_tf.split(pcann_tf.group(MODELS["sequential"]()))
    with pytest.raises(InputError, match="already split"):
        pcann_tf.group(tree)


def test_a_vocabulary_is_kept():
    lookup = layers.IntegerLookup(output_mode="multi_hot")
    lookup.adapt([4, 7, 9])
    model = keras.Sequential([keras.Input((1,), dtype="int64"), lookup, layers.Dense(3)])
    x = np.array([[4], [9]])
    np.testing.assert_array_equal(pcann_tf.group(model)(x), model(x))


def test_a_hidden_layer_is_never_mistaken_for_the_classifier():
    head = layers.TimeDistributed(layers.Dense(3))
    with pytest.raises(InputError, match="is a TimeDistributed"):
        pcann_tf.group(keras.Sequential([keras.Input((2, 4)), layers.Dense(8), head]))


def test_only_graphs_are_grouped_and_only_grouped_models_are_split():
    with pytest.raises(InputError, match=r"keras\.Input"):
        pcann_tf.group(keras.Sequential([layers.Dense(3)]))
    with pytest.raises(InputError, match=r"pcann_tf\.group"):
        pcann_tf.split(MODELS["sequential"]())
