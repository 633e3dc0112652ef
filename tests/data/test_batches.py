import keras
import numpy as np
import pytest
import tensorflow as tf

from pcann_tf.data.augmentation import Augmentation
from pcann_tf.data.batches import Batches
from pcann_tf.data.dataset import Examples
from pcann_tf.data.library_augmentation import KERAS_LAYERS, LibraryAugmentation

IMAGES = np.random.default_rng(0).integers(256, size=(10, 6, 9, 3), dtype=np.uint8)


def stream(how, steps, batch_size=4, view=0):
    batches = Batches(Examples(IMAGES, np.arange(10)), batch_size, how, seed=0, view=view)
    images, labels = zip(*(batches.get(step, (6, 9)) for step in steps), strict=True)
    return np.rint(np.concatenate(images)), np.concatenate(labels)


def test_each_epoch_shows_every_image_once_in_a_new_order():
    images, labels = stream(Augmentation(), range(5))
    np.testing.assert_array_equal(images, IMAGES[labels])
    assert sorted(labels[:10]) == sorted(labels[10:]) == list(range(10))
    assert labels[:10].tolist() != labels[10:].tolist()


def test_two_epochs_of_alternate_mirroring_show_both_views():
    images, labels = stream(Augmentation(mirror="alternate"), range(5))
    for label, image in enumerate(IMAGES):
        seen = sorted(view.tolist() for view in images[labels == label])
        assert seen == sorted([image.tolist(), image[:, ::-1].tolist()])


def test_another_view_has_the_same_images_varied_otherwise():
    def views(how):
        (first, labels), (second, others) = (stream(how, range(3), view=view) for view in (0, 1))
        assert labels.tolist() == others.tolist()
        return first, second

    np.testing.assert_array_equal(*views(Augmentation()))
    first, second = views(Augmentation(mirror="alternate"))
    np.testing.assert_array_equal(first, second[:, :, ::-1])
    assert np.not_equal(*views(Augmentation(jitter=0.2))).any(axis=(1, 2, 3)).all()


def test_shifts_are_all_the_crops_of_the_reflected_image():
    padded = np.pad(IMAGES, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
    offsets = [
        [
            (i, j)
            for i, j in np.ndindex(3, 3)
            if (padded[label, i : i + 6, j : j + 9] == image).all()
        ]
        for image, label in zip(*stream(Augmentation(shift=1), range(25)), strict=True)
    ]
    assert {offset for (offset,) in offsets} == set(np.ndindex(3, 3))


def test_a_batch_depends_only_on_its_step():
    how = Augmentation(shift=9, mirror="random", zoom=0.3, jitter=0.2)
    np.testing.assert_array_equal(stream(how, [7])[0], stream(how, range(8))[0][-4:])


@pytest.mark.parametrize("name", KERAS_LAYERS)
def test_keras_s_layers_change_images_and_depend_only_on_the_step(name):
    how = Augmentation(layers=(name,))
    images, labels = stream(how, [0, 1, 2, 3, 1])
    assert np.abs(images - IMAGES[labels]).max() > 5
    np.testing.assert_array_equal(images[4:8], images[16:])


def test_rand_augment_equalises_as_keras_does_in_a_small_graph():
    ours = LibraryAugmentation(["rand_augment"]).layers["rand_augment"].equalization
    # Whole values, fractions, and values that other layers have pushed out of range.
    images = np.float32([IMAGES[0], 1.1 * IMAGES[1] - 12, np.full_like(IMAGES[0], 255)])[..., :1]
    np.testing.assert_array_equal(ours(images), keras.layers.Equalization()(images))
    graph = tf.function(ours, autograph=False).get_concrete_function(images).graph
    assert len(graph.get_operations()) < 256


@pytest.mark.parametrize("channels", [1, 3])
def test_erasing_leaves_a_flat_grey_patch(channels):
    images = np.full((32, 16, 16, channels), 200, "float32")
    erased = LibraryAugmentation(["erasing"])(images, (0, 0))
    assert np.unique(erased).tolist() == [127.5, 200]


def test_colour_layers_take_grey_images():
    examples = Examples(IMAGES[..., :1], np.arange(10))
    images, labels = Batches(examples, 4, Augmentation(layers=("hue",)), seed=0).get(0, (6, 9))
    np.testing.assert_allclose(images, examples.images[labels], atol=0.1)
