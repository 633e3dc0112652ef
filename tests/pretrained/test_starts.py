import sys
from dataclasses import replace
from pathlib import Path

import keras
import numpy as np
import pytest
from keras import layers

import pcann_tf
from pcann_tf.data.loading import load
from pcann_tf.errors import InputError
from pcann_tf.inference import Classifier
from pcann_tf.pretrained.adapting import classifier_for
from pcann_tf.pretrained.preprocessing import parse_preprocessing
from pcann_tf.pretrained.sources import open_source
from pcann_tf.settings import Settings

PIXELS = np.random.default_rng(0).uniform(0, 255, (2, 8, 12, 3)).astype("float32")


def adapt(data, arch, **options):
    settings = Settings(data=str(data), arch=str(arch), **options)
    source = open_source(settings)
    dataset = load(settings, source.image_size(settings.image_size))
    return source, dataset, classifier_for(source, dataset)


def features(model, images):
    return keras.Model(model.input, model.layers[-1].input)(images)


def save_own(*extra, channels=3):
    keras.utils.set_random_seed(0)
    base = [layers.Conv2D(24, 3, name="classifier"), layers.BatchNormalization(), layers.ReLU()]
    base += [*extra, layers.Conv2D(32, 3, 2, activation="relu"), layers.Flatten()]
    head = [layers.Dense(96, "relu"), layers.Dropout(0.1), layers.Dense(5, "softmax")]
    model = keras.Sequential([keras.Input((8, 12, channels)), keras.Sequential(base), *head])
    model.save("own.keras")
    return keras.Model(model.inputs[0], model.layers[-1].input)


@pytest.mark.parametrize("mode", ["tf", "torch", "caffe"])
def test_named_preprocessing_is_keras_s(mode):
    how = parse_preprocessing(mode)
    expected = keras.applications.imagenet_utils.preprocess_input(PIXELS.copy(), mode=mode)
    np.testing.assert_allclose(PIXELS @ how.matrix + how.offset, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("text", "channels", "prepare"),
    [
        ("raw", 3, lambda x: x),
        ("10,20,30/50", 3, lambda x: (x - [10, 20, 30]) / 50),
        ("unit", 1, lambda x: x @ [[0.299], [0.587], [0.114]] / 255),
    ],
)
def test_a_file_s_preprocessing_is_baked_in(colours, text, channels, prepare):
    original = save_own(channels=channels)
    _, dataset, model = adapt(colours, "own.keras", preprocessing=text)
    np.testing.assert_allclose(features(model, PIXELS), original(prepare(PIXELS)), atol=1e-4)
    assert Classifier(model).accuracy(dataset.test) == 1 or channels == 1


@pytest.mark.slow
def test_a_file_is_fine_tuned_into_a_deep_tree_that_gives_logits(colours):
    save_own()
    options = {"preprocessing": "tf", "groups": (2, 2, 3), "epochs": 40, "quiet": True}
    result = pcann_tf.train(colours, arch=Path("own.keras").resolve(), **options)
    assert result.card.metrics["accuracy"] > 0.8  # chance is a third
    assert (result.card.settings["arch"], result.card.settings["groups"]) == ("own.keras", "2,2,3")
    assert str(Path.cwd()) not in (result.path / "card.json").read_text()
    model = keras.models.load_model(result.path)
    assert [branch.output_shape for branch in pcann_tf.branches(model)] == [(None, 1)] * 3
    assert not np.allclose(np.sum(model(PIXELS), axis=1), 1)


def test_normalisation_is_kept_unless_the_split_is_deep(colours):
    save_own()
    options = {"preprocessing": "unit", "epochs": 1, "method": "baseline", "quiet": True}
    for groups, is_kept in (("2", True), ("2,2", False)):
        path = pcann_tf.train(colours, arch="own.keras", groups=groups, **options).path
        (variance,) = (w for w in keras.saving.load_model(path).weights if "variance" in w.name)
        assert np.all(variance.numpy() == 1) == is_kept


def test_a_tree_with_the_same_classes_keeps_its_answers_in_the_data_s_order(trained, colours):
    source, dataset, model = adapt(colours, trained.path)
    expected = np.array(source.network(PIXELS))
    np.testing.assert_allclose(model(PIXELS), expected, atol=1e-5)
    backwards = classifier_for(source, replace(dataset, classes=dataset.classes[::-1]))
    np.testing.assert_allclose(backwards(PIXELS), expected[:, ::-1], atol=1e-5)
    pcann_tf.group(model, 2, "stage3_conv0")  # nothing of the old split is in the way


def test_a_tree_gets_a_new_classifier_for_other_classes_in_grey(trained):
    _, dataset, model = adapt("digits", trained.path)
    assert (model.input_shape, model.output_shape) == ((None, 8, 12, 1), (None, 10))
    assert Classifier(model).accuracy(dataset.test) > 0.5


def test_an_application_brings_its_own_preprocessing(colours, monkeypatch):
    real = keras.applications.VGG16

    def offline(weights, **options):
        assert weights == "imagenet"
        return real(weights=None, **options)

    offline.__module__ = real.__module__
    monkeypatch.setattr(keras.applications, "VGG16", offline)
    source, dataset, model = adapt(colours, "vgg16", image_size=32)
    images = dataset.test.images[:2].astype("float32")
    expected = source.network(keras.applications.vgg16.preprocess_input(images.copy()))
    np.testing.assert_allclose(features(model, images), expected[:, 0, 0], atol=1e-5)


def test_a_failed_download_never_means_random_weights(monkeypatch):
    def offline(**_):
        raise Exception("URL fetch failure")

    monkeypatch.setattr(keras.applications, "Xception", offline)
    with pytest.raises(InputError, match="Cannot get Xception with ImageNet weights: URL"):
        pcann_tf.train(arch="Xception")


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras_hub", None)
    with pytest.raises(InputError, match=r"pip install '\.\[hub\]'"):
        pcann_tf.train(arch="hf://timm/resnet18.a1_in1k")


def test_refusals(colours, trained):
    save_own()
    with pytest.raises(InputError, match="State it with --preprocessing"):
        pcann_tf.train("data that is never read", arch="own.keras")
    with pytest.raises(InputError, match="brings its own"):
        adapt(colours, trained.path, preprocessing="unit")
    with pytest.raises(InputError, match=r"its own size is \(8, 12\)"):
        adapt(colours, "own.keras", preprocessing="unit", image_size=20)
    save_own(layers.Lambda(lambda x: x))
    with pytest.raises(InputError, match="no Keras model of stock layers"):
        adapt(colours, "own.keras", preprocessing="unit")
    keras.Sequential([keras.Input((64,)), layers.Dense(3)]).save("flat.keras")
    with pytest.raises(InputError, match="height, width, 1 or 3"):
        adapt(colours, "flat.keras", preprocessing="unit")
