"""One folder that opens both as a Keras model and as a SavedModel."""

from collections.abc import Sequence
from pathlib import Path

import keras
import tensorflow as tf

from pcann_tf.publishing.decoding import decode


def save_model(model: keras.Model, classes: Sequence[str], folder: Path) -> None:
    shape = model.input_shape[1:]

    @tf.function(input_signature=[tf.TensorSpec((None, *shape), name="images")], autograph=False)
    def serve(images: tf.Tensor) -> dict[str, tf.Tensor]:
        logits = model(images, training=False)
        label = tf.gather(tf.constant(classes), tf.argmax(logits, axis=-1))
        return {"probabilities": tf.nn.softmax(logits), "label": label}

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string, "image_bytes")], autograph=False)
    def serve_encoded(image_bytes: tf.Tensor) -> dict[str, tf.Tensor]:
        pixels = tf.TensorSpec(shape)
        return serve(tf.map_fn(lambda x: decode(x, shape), image_bytes, fn_output_signature=pixels))

    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    module.serve, module.serve_encoded = serve, serve_encoded
    model.save(folder, zipped=False)
    signatures = {"serving_default": serve, "serve_encoded": serve_encoded}
    tf.saved_model.save(module, str(folder), signatures)
