"""The first layers of VGG-16, with ImageNet weights."""

import hashlib
import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pcann_tf.data import cache
from pcann_tf.errors import InputError, first_line
from pcann_tf.files import scratch_folder
from pcann_tf.pretrained.preprocessing import NAMED

NAME, FILE_NAME = "timm/vgg16.tv_in1k", "model.safetensors"
# Each block's convolutions, by their place in the file. The original goes on to relu4_1, whose
# features would span the whole of a small image and lose its shape.
BLOCKS = ((0, 2), (5, 7), (10,))
LAST_LAYER, STRIDE, CHANNELS = "relu3_1", 4, 256
KEYS = [f"features.{n}.{kind}" for block in BLOCKS for n in block for kind in ("weight", "bias")]

Weights = dict[str, np.ndarray]


def _extract(read: Callable[[int, int], bytes]) -> Weights:
    """Only these 2 MB of the 553 MB file are read."""
    length = int.from_bytes(read(0, 8), "little")
    if length > 1 << 20:
        raise ValueError("it is not a safetensors file")
    header, weights = json.loads(read(8, length)), {}
    for key in KEYS:
        start, stop = header[key]["data_offsets"]
        values = np.frombuffer(read(8 + length + start, stop - start), "<f4")
        weights[key] = values.reshape(header[key]["shape"])
    return weights


def _from_file(path: Path, start: int, count: int) -> bytes:
    return np.fromfile(path, np.uint8, count, offset=start).tobytes()


def _from_hub(name: str, start: int, count: int) -> bytes:
    import huggingface_hub as hub
    from huggingface_hub.utils import build_hf_headers

    headers = build_hf_headers() | {"Range": f"bytes={start}-{start + count - 1}"}
    url = hub.hf_hub_url(name, FILE_NAME)
    response = hub.get_session().get(url, headers=headers, timeout=30, follow_redirects=True)
    response.raise_for_status()
    return response.content


def _download(name: str) -> Weights:
    folder, file_name = cache.folder("encoders"), f"{name.replace('/', '--')}.npz"
    if folder and (folder / file_name).exists():
        return dict(np.load(folder / file_name))
    weights = _extract(partial(_from_hub, name))
    if folder:
        with scratch_folder(folder) as scratch:
            np.savez(scratch / file_name, allow_pickle=False, **weights)
            (scratch / file_name).replace(folder / file_name)
    return weights


def fetch(source: str = NAME) -> Weights:
    """`source` is a name on Hugging Face, or a folder that holds its model.safetensors."""
    path = Path(source).expanduser()
    try:
        if path.exists():
            return _extract(partial(_from_file, path / FILE_NAME if path.is_dir() else path))
        return _download(source)
    except Exception as error:  # the hub's client has errors of its own
        raise InputError(
            f"Cannot get VGG-16's weights from {source}: {first_line(error)}\nDownload {FILE_NAME} "
            f"of {NAME} into a folder, and pass that as --encoder."
        ) from error


def digest(weights: Weights) -> str:
    return hashlib.sha256(b"".join(weights[key].tobytes() for key in KEYS)).hexdigest()


def build(weights: Weights) -> Any:
    """A frozen model from 0-255 RGB pixels to the first feature map of each block."""
    import keras

    from pcann_tf.graph.building import call_with_weights

    images, how, outputs = keras.Input((None, None, 3)), NAMED["torch"], list[Any]()
    x = keras.layers.Rescaling(np.diag(how.matrix).tolist(), how.offset.tolist())(images)
    for block in BLOCKS:
        x = keras.layers.MaxPooling2D()(x) if outputs else x
        for number in block:
            kernel, bias = (weights[f"features.{number}.{kind}"] for kind in ("weight", "bias"))
            # Zeros at the border would come back as a frame around every stylised image.
            x = keras.ops.pad(x, ((0, 0), (1, 1), (1, 1), (0, 0)), "reflect")
            layer = keras.layers.Conv2D(len(bias), 3, activation="relu", trainable=False)
            x = call_with_weights(layer, x, {"kernel": kernel.transpose(2, 3, 1, 0), "bias": bias})
            outputs += [x] if number == block[0] else []
    return keras.Model(images, outputs, name="encoder")
