"""The hub extra, with a real download. `make test-extras` runs this."""

import importlib.util

import keras
import numpy as np
import pytest
import tensorflow as tf

import pcann_tf
from pcann_tf.data.loading import load
from pcann_tf.inference import Classifier
from pcann_tf.pretrained.adapting import classifier_for
from pcann_tf.pretrained.sources import open_source
from pcann_tf.settings import Settings

PRESET = "hf://timm/resnet18.a1_in1k"
pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("keras_hub"), reason="the hub extra is not installed"
)


def test_the_features_are_the_preset_s_and_tell_real_photos_apart(reference_data):
    settings = Settings(data=str(reference_data / "pacs" / "photo"), arch=PRESET, fraction=0.15)
    source = open_source(settings)
    dataset = load(settings, source.image_size(None))
    model = classifier_for(source, dataset)
    images = dataset.test.images[:2].astype("float32")
    scaled = (images / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    found = keras.Model(model.input, model.layers[-1].input)(images)
    np.testing.assert_allclose(found, np.mean(source.network(scaled), axis=(1, 2)), atol=1e-4)
    assert Classifier(model).accuracy(dataset.test) > 0.8


def test_a_preset_becomes_a_deep_tree_that_serves(colours):
    options = {"image_size": 32, "groups": "2,2", "epochs": 2, "xla": "no", "quiet": True}
    result = pcann_tf.train(colours, arch=PRESET, **options)
    assert result.card.params < 7.5e6  # of 11.2 million
    serve = tf.saved_model.load(str(result.path)).signatures["serve_encoded"]
    path = colours / "=red()" / "0.png"
    (expected,) = pcann_tf.predict(result.path, path)
    served = serve(image_bytes=tf.constant([path.read_bytes()]))
    assert np.max(served["probabilities"]) == pytest.approx(expected.probability, abs=0.02)
