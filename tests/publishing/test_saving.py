import io
import json
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy.special import softmax

from pcann_tf.data import images
from pcann_tf.publishing.decoding import decode

WITHOUT_THE_PACKAGE = """
import json, sys
sys.modules["pcann_tf"] = None
import keras, numpy as np, tensorflow as tf
red = np.full((1, 8, 12, 3), (200, 40, 40), "float32")
served = tf.saved_model.load(sys.argv[1]).signatures["serving_default"](images=red)
logits = keras.models.load_model(sys.argv[1])(red)
print(json.dumps([int(np.argmax(logits)), served["label"][0].numpy().decode()]))
"""


def test_the_folder_opens_both_ways_without_this_package(trained, run_python):
    result = run_python("-c", WITHOUT_THE_PACKAGE, trained.path)
    assert json.loads(result.stdout) == [1, "=red()"], result.stderr


def test_both_signatures_agree_with_keras(trained, colours):
    paths = sorted(colours.glob("*/0.png"))
    pixels = np.stack([np.asarray(Image.open(path), "float32") for path in paths])
    expected = softmax(keras.models.load_model(trained.path)(pixels), axis=1)
    signatures = tf.saved_model.load(str(trained.path)).signatures
    for served in (
        signatures["serving_default"](images=pixels),
        signatures["serve_encoded"](image_bytes=tf.constant([path.read_bytes() for path in paths])),
    ):
        np.testing.assert_allclose(served["probabilities"], expected, atol=1e-5)
        assert [label.decode() for label in served["label"].numpy()] == trained.card.classes


PICTURE = Image.fromarray(np.random.default_rng(0).integers(256, size=(3, 4, 4), dtype=np.uint8))


def assert_decodes_as_in_training(image, suffix, channels=3, **options):
    path = Path(f"image.{suffix}")
    image.save(path, **options)
    expected = images.with_channels(images.read_image(path, 10, 14)[None], channels)[0]
    found = decode(tf.constant(path.read_bytes()), (10, 14, channels))
    np.testing.assert_allclose(found, expected, atol=2)


@pytest.mark.parametrize("orientation", range(10))
@pytest.mark.parametrize(("suffix", "endian"), [("jpg", "<"), ("jpg", ">"), ("png", ">")])
def test_every_orientation(orientation, suffix, endian):
    exif = Image.Exif()
    exif.endian = endian
    exif.update({0x010F: "maker", 0x0112: orientation})
    assert_decodes_as_in_training(PICTURE.resize((50, 31)).convert("RGB"), suffix, exif=exif)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    ("mode", "suffix"),
    [*((mode, "png") for mode in ("RGBA", "LA", "L", "P", "1")), ("L", "jpg"), ("CMYK", "jpg")],
)
def test_every_mode(mode, suffix, channels):
    assert_decodes_as_in_training(PICTURE.resize((50, 31)).convert(mode), suffix, channels)


def test_small_and_16_bit_images():
    assert_decodes_as_in_training(PICTURE, "png")
    assert_decodes_as_in_training(
        Image.fromarray(np.asarray(PICTURE, np.uint16)[..., 0] * 257), "png"
    )


@pytest.mark.parametrize("options", [{}, {"transparency": 1}])
def test_palettes_of_few_bits(options):
    assert_decodes_as_in_training(PICTURE.convert("RGB").quantize(4), "png", bits=2, **options)


def test_broken_exif_is_ignored():
    buffer = io.BytesIO()
    Image.new("L", (4, 4), 90).save(buffer, "jpeg", exif=b"Exif\0\0II*\0" + b"\xff" * 9)
    assert (decode(tf.constant(buffer.getvalue()), (2, 2, 1)).numpy() == 90).all()
