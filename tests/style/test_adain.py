import json

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from scipy import ndimage
from sklearn.datasets import load_sample_image

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.style import encoder, textures
from pcann_tf.style.adain import Stylizer, adain, moments, working_size
from pcann_tf.style.decoder import train_decoder


@pytest.fixture(scope="module")
def random_vgg(tmp_path_factory):
    """A safetensors file with VGG's first layers, but narrow ones, and random."""
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("vgg")
    weights, header, end = {"classifier.bias": np.zeros(7, "<f4")}, {}, 0
    for number, inputs, outputs in ((0, 3, 4), (2, 4, 4), (5, 4, 4), (7, 4, 4), (10, 4, 256)):
        weights[f"features.{number}.weight"] = rng.normal(0, 0.2, (outputs, inputs, 3, 3))
        weights[f"features.{number}.bias"] = rng.normal(0, 0.2, outputs)
    for key, array in weights.items():
        offsets = [end, end := end + 4 * array.size]
        header[key] = {"dtype": "F32", "shape": array.shape, "data_offsets": offsets}
    text, values = (
        json.dumps(header).encode(),
        (a.astype("<f4").tobytes() for a in weights.values()),
    )
    (folder / "model.safetensors").write_bytes(
        len(text).to_bytes(8, "little") + text + b"".join(values)
    )
    return folder, weights


def test_the_encoder_is_read_from_a_folder(random_vgg):
    folder, weights = random_vgg
    image = np.random.default_rng(0).uniform(0, 255, (8, 8, 3))
    first, *_ = encoder.build(encoder.fetch(str(folder)))(image[None])
    pixels = (image / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
    kernel, bias = weights["features.0.weight"][1], weights["features.0.bias"][1]
    expected = sum(ndimage.correlate(pixels[..., c], kernel[c], mode="mirror") for c in range(3))
    np.testing.assert_allclose(first[0, ..., 1], np.maximum(expected + bias, 0), atol=1e-4)


def test_other_weights_are_refused(random_vgg):
    with pytest.raises(InputError, match="does not hold the weights of timm/vgg16"):
        Stylizer(str(random_vgg[0]))


@pytest.mark.slow
def test_a_decoder_can_be_trained_and_published(random_vgg, colours, tmp_path):
    train_decoder(colours, "decoder", steps=2, encoder_source=str(random_vgg[0]))
    entry = pcann_tf.publish("decoder", zoo=tmp_path / "zoo")
    assert (
        "python scripts/train_decoder.py --data=colours --steps=2"
        in (entry / "README.md").read_text()
    )
    own = Stylizer(str(random_vgg[0]), str(entry))
    image = np.zeros((1, 20, 30, 3), np.uint8)
    assert next(own.restyle(image, [(own.style_of(image[0]), 0.5)])).shape == (1, 20, 30, 3)


def test_a_small_image_is_enlarged_and_shrunk_without_blur():
    stylizer = Stylizer.__new__(Stylizer)
    stylizer._encode = stylizer._decode = tf.identity
    photo = np.asarray(Image.fromarray(load_sample_image("china.jpg")).resize((32, 32)))
    (result,) = next(stylizer.restyle(photo[None], [((0.0, 1.0), 0.0)]))
    assert tf.image.psnr(result, photo, 255) > 35  # bilinear steps give under 30


def test_a_lone_image_is_stylised_in_a_batch_of_two():
    stylizer, sizes = Stylizer.__new__(Stylizer), []
    stylizer._encode = stylizer._decode = lambda x: sizes.append(len(x)) or tf.cast(x, "float32")
    image = np.zeros((1, 16, 16, 3), np.uint8)
    (result,) = stylizer.restyle(image, [(stylizer.style_of(image[0]), 0.5)])
    assert (sizes, result.shape) == ([2, 2, 2], image.shape)


def test_small_images_are_at_least_doubled():
    sizes = [working_size((side, side))[0] for side in (16, 32, 48, 64, 96, 200)]
    assert sizes == [64, 64, 96, 128, 128, 200]


def test_adain_blends_the_moments():
    rng = np.random.default_rng(0)
    content, style = (rng.normal(*how, (2, 9, 9, 3)).astype("float32") for how in ((1, 2), (5, 7)))
    blend = adain(tf.constant(content), moments(style), 0.4).numpy()
    for moment in (np.mean, np.std):
        expected = 0.4 * moment(style, (1, 2)) + 0.6 * moment(content, (1, 2))
        np.testing.assert_allclose(moment(blend, (1, 2)), expected, rtol=1e-4)


@pytest.mark.parametrize("name", textures.PATTERNS)
def test_the_zoos_decoder_keeps_the_shape_and_changes_the_texture(stylizer, name):
    photo = np.asarray(Image.fromarray(load_sample_image("flower.jpg")).resize((96, 64)))
    style = stylizer.style_of(textures.default_styles(128)[name])
    plain, styled = (x[0] for x in stylizer.restyle(photo[None], [(style, 0.0), (style, 0.6)]))
    assert tf.image.psnr(plain, photo, 255) > 18

    def distance(image):
        return np.linalg.norm(np.subtract(stylizer.style_of(image), style))

    assert distance(styled) < 0.9 * min(distance(photo), distance(plain))
    outlines = [
        ndimage.gaussian_filter(image.mean(axis=-1), 3).ravel() for image in (photo, styled)
    ]
    assert np.corrcoef(outlines)[0, 1] > 0.7
