"""LiteRT files: a flatbuffer, followed by a ZIP archive that holds the model's card."""

import hashlib
import os
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from pcann_tf.errors import InputError
from pcann_tf.inference import BatchedClassifier
from pcann_tf.publishing.card import FILE_NAME, Card
from pcann_tf.runtime import quiet_libraries

SUFFIX = ".tflite"
MAGIC = b"TFL3"


def convert(model: Any, calibration: np.ndarray | None = None) -> bytes:
    """Float32 or, given images to calibrate on, int8. Either takes and returns float32."""
    import tensorflow as tf

    from pcann_tf.publishing.saving import frozen

    module, forward = tf.Module(), frozen(model)
    module.serve = tf.function(lambda images: {"logits": forward(images)}, autograph=False)
    traced = module.serve.get_concrete_function(tf.TensorSpec(model.input_shape, name="images"))
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced], module)
    if calibration is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: (
            [image[None].astype(np.float32)] for image in calibration
        )
    with quiet_libraries():
        return converter.convert()


def write(path: Path, flatbuffer: bytes, card: Card) -> None:
    path.write_bytes(flatbuffer)
    card = replace(card, sha256=hashlib.sha256(flatbuffer).hexdigest())
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(zipfile.ZipInfo(FILE_NAME), card.to_json())


def is_litert(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(8)[4:] == MAGIC


def read(path: Path) -> tuple[bytes, Card]:
    try:
        with zipfile.ZipFile(path) as archive:
            size = archive.getinfo(FILE_NAME).header_offset
            card = Card.parse(archive.read(FILE_NAME), path)
    except (zipfile.BadZipFile, KeyError) as error:
        raise InputError(
            f"{path} has no card: it is cut short, or not from pcann export."
        ) from error
    flatbuffer = path.read_bytes()[:size]
    if hashlib.sha256(flatbuffer).hexdigest() != card.sha256:
        raise InputError(f"{path} is damaged: its checksum differs from its card's.")
    return flatbuffer, card


class LiteClassifier(BatchedClassifier):
    """Runs a flatbuffer, without TensorFlow."""

    def __init__(self, flatbuffer: bytes) -> None:
        from ai_edge_litert.interpreter import Interpreter

        self.interpreter = Interpreter(model_content=flatbuffer, num_threads=os.cpu_count())
        with quiet_libraries():
            self.interpreter.allocate_tensors()
        (source,), (result,) = (
            self.interpreter.get_input_details(),
            self.interpreter.get_output_details(),
        )
        self.source, self.result, self.rows = source["index"], result["index"], source["shape"][0]
        super().__init__(*source["shape"][1:3])

    def forward(self, images: np.ndarray) -> np.ndarray:
        if len(images) != self.rows:
            self.interpreter.resize_tensor_input(self.source, images.shape)
            self.interpreter.allocate_tensors()
            self.rows = len(images)
        self.interpreter.set_tensor(self.source, images.astype(np.float32))
        self.interpreter.invoke()
        return self.interpreter.get_tensor(self.result)
