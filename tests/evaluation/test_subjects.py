import keras
import numpy as np
import pytest
from keras import layers
from scipy.special import softmax

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.evaluation.request import Choices
from pcann_tf.evaluation.subjects import Subject, open_subjects

IMAGES = np.random.default_rng(0).integers(256, size=(5, 6, 6, 3), dtype=np.uint8)


def network(*head, side=6):
    body = keras.Sequential(
        [layers.Conv2D(4, 3, activation="sigmoid"), layers.GlobalMaxPooling2D()]
    )
    return keras.Sequential([keras.Input((side, side, 3)), body, *head], name="own")


def opened(model, **choices):
    return open_subjects(model, Choices(**choices), None)[0]


@pytest.mark.parametrize(
    "head",
    [
        lambda: [layers.Dense(2, "softmax")],
        lambda: [layers.Dense(2), layers.Rescaling(3.0), layers.Softmax()],
        lambda: [layers.Dense(2), layers.Activation("softmax")],
        lambda: [layers.Dense(1, "sigmoid")],
    ],
)
def test_a_users_file_keeps_its_probabilities(head, tmp_path):
    model = network(*head())
    model.save("own.keras")
    (tmp_path / "classes.txt").write_text("\ufeffcat, tabby\r\ndog\r\n\r\n", encoding="utf-8")
    subject = opened("own.keras", classes="classes.txt", preprocessing="tf")
    found, expected = softmax(subject.classifier.logits(IMAGES), axis=1), model(IMAGES / 127.5 - 1)
    np.testing.assert_allclose(found[:, -1], expected[:, -1], atol=1e-5)
    assert (subject.name, subject.classes) == ("own", ["cat, tabby", "dog"])


@pytest.mark.parametrize(
    ("side", "choices", "message"),
    [
        (6, {"classes": "a,b"}, "--preprocessing"),
        (6, {"preprocessing": "raw"}, "--classes"),
        (6, {"classes": "a,b,c", "preprocessing": "raw"}, "3 classes"),
        (6, {"classes": "a,a", "preprocessing": "raw"}, "twice"),
        (None, {"classes": "a,b", "preprocessing": "raw"}, "--image_size"),
    ],
)
def test_nothing_is_guessed(side, choices, message):
    with pytest.raises(InputError, match=message):
        opened(network(layers.Dense(2), side=side), **choices)


def test_a_decoder_is_no_classifier():
    with pytest.raises(InputError, match="is a decoder, and this needs a classifier"):
        opened("adain-decoder")


def test_classes_match_by_name():
    subject = Subject("", None, ["Pickup_Truck", "a", "A", "1", "n01443537"])
    names = ["pickup truck", "A", "a", "-1", "goldfish (n01443537)", "b"]
    assert subject.columns(names).tolist() == [0, 2, 1, -1, 4, -1]


def test_the_tree_is_nested_as_it_forks():
    model = pcann_tf.models.build("fast-4", (8, 8, 3), 8)
    tree = pcann_tf.split(pcann_tf.group(model, {"stage3_conv0": 2, "classifier": 4}))
    nested = opened(tree, classes=list("abcdefgh"), preprocessing="raw").facts().tree
    assert [len(fork) for fork in nested] == [2, 2]
    leaves = [["abcdefgh"[n] for n in group] for group in pcann_tf.class_groups(tree)]
    assert sorted(leaf for fork in nested for leaf in fork) == sorted(leaves)
