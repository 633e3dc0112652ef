"""One folder that opens both as a Keras model and as a SavedModel."""

import errno
import io
from collections.abc import Callable, Sequence
from pathlib import Path

import keras
import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import prediction_log_pb2

from pcann_tf.errors import first_line
from pcann_tf.publishing.decoding import decode
from pcann_tf.publishing.folding import for_inference

WARM_UP_FILE = Path("assets.extra", "tf_serving_warmup_requests")
WARM_UP_BATCHES = (1, 8)


def frozen(model: keras.Model) -> Callable[[tf.Tensor], tf.Tensor]:
    """The inference form with its weights as constants, which runtimes can lay out in advance."""
    folded = for_inference(model)

    def logits(images: tf.Tensor) -> tf.Tensor:
        trainable, fixed = (
            [tf.constant(values[id(variable)]) for variable in variables]
            for variables in (folded.trainable_variables, folded.non_trainable_variables)
        )
        return folded.stateless_call(trainable, fixed, images, training=False)[0]

    values = {id(variable): variable.numpy() for variable in folded.variables}
    return logits


def _write_warm_up(folder: Path, shape: tuple[int, ...]) -> None:
    """Requests that TF Serving replays before it takes real ones, so that the first is not slow."""
    picture = io.BytesIO()
    Image.new("RGB", (64, 48), "grey").save(picture, "jpeg")
    (folder / WARM_UP_FILE).parent.mkdir()
    with tf.io.TFRecordWriter(str(folder / WARM_UP_FILE)) as writer:
        for count in WARM_UP_BATCHES:
            for signature, name, values in (
                ("serving_default", "images", np.full((count, *shape), 128, np.float32)),
                ("serve_encoded", "image_bytes", [picture.getvalue()] * count),
            ):
                log = prediction_log_pb2.PredictionLog()
                log.predict_log.request.model_spec.signature_name = signature
                log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(values))
                writer.write(log.SerializeToString())


def save_model(model: keras.Model, classes: Sequence[str], folder: Path) -> None:
    shape, forward = model.input_shape[1:], frozen(model)

    @tf.function(input_signature=[tf.TensorSpec((None, *shape), name="images")], autograph=False)
    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = forward(images)
        label = tf.gather(tf.constant(classes), tf.argmax(logits, axis=-1))
        return {"probabilities": tf.nn.softmax(logits), "label": label}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image_bytes")], autograph=False)
    def serve_encoded(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels = tf.TensorSpec(shape)
        return serve(tf.map_fn(lambda x: decode(x, shape), image_bytes, fn_output_signature=pixels))

    module = tf.Module()
    module.serve, module.serve_encoded = serve, serve_encoded
    model.save(folder, zipped=False)
    signatures = {"serving_default": serve, "serve_encoded": serve_encoded}
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    try:
        tf.saved_model.save(module, str(folder), signatures, options)
        _write_warm_up(folder, shape)
    except tf.errors.ResourceExhaustedError as error:  # TensorFlow's name for a full disk
        raise OSError(errno.ENOSPC, first_line(error)) from error
