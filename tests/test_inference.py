import keras
import numpy as np

from pcann_tf.inference import Classifier


def test_a_lone_image_is_scored_in_a_batch_of_two():
    images = keras.Input((2, 2, 1))
    flat = keras.layers.Flatten()(images)
    # Each row also tells how many rows there were.
    model = keras.Model(images, flat + 100 * keras.ops.sum(keras.ops.ones_like(flat), axis=0))
    image = np.arange(4, dtype=np.uint8).reshape(1, 2, 2, 1)
    assert Classifier(model).logits(image).tolist() == [[200, 201, 202, 203]]
