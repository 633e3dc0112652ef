"""JPEG and PNG bytes to pixels inside a TensorFlow graph, to match `pcann_tf.data.images`."""

import tensorflow as tf

from pcann_tf.data.images import BACKGROUND, LUMA

# EXIF data is a small TIFF file, which follows one of these marks in a JPEG or a PNG file.
EXIF_MARKS = (b"Exif\0\0", b"eXIf")
EXIF_SEARCH_BYTES = 1 << 17
EXIF_BYTES = 1 << 16
ORIENTATION_TAG = 0x0112
ENTRY_BYTES = 12
PNG_COLOUR_TYPE_OFFSET = 25


def _orientation(contents: tf.Tensor) -> tf.Tensor:
    """The EXIF orientation from 1 to 8; TensorFlow's decoders ignore it."""
    # Each candidate is what follows a mark; the first that starts like a TIFF file is used.
    head = tf.strings.substr(contents, 0, EXIF_SEARCH_BYTES)
    tails = tf.concat([tf.strings.split(head, mark, maxsplit=1)[1:] for mark in EXIF_MARKS], 0)
    starts = tf.strings.substr(tails, 0, 4)
    tiff = tf.concat([tails[(starts == b"II*\0") | (starts == b"MM\0*")], [b""]], 0)[0]
    data = tf.cast(tf.io.decode_raw(tiff, tf.uint8, fixed_length=EXIF_BYTES), tf.int64)

    def number(offsets: tf.Tensor, length: int) -> tf.Tensor:
        places = tf.range(length, dtype=tf.int64)
        digits = tf.gather(data, tf.minimum(offsets[..., None] + places, EXIF_BYTES - 1))
        powers = tf.where(data[0] == ord("I"), places, length - 1 - places)
        return tf.reduce_sum(digits * 256**powers, axis=-1)

    directory = number(tf.constant(4, tf.int64), 4)
    entries = directory + 2 + ENTRY_BYTES * tf.range(number(directory, 2))
    values = number(entries + 8, 2)
    is_valid = (number(entries, 2) == ORIENTATION_TAG) & (values <= 8)
    return tf.maximum(tf.reduce_max(tf.where(is_valid, values, 1)), 1)


def _rgb(contents: tf.Tensor) -> tf.Tensor:
    def jpeg() -> tf.Tensor:
        return tf.io.decode_jpeg(contents, channels=3, dct_method="INTEGER_ACCURATE")

    def opaque_png() -> tf.Tensor:
        return tf.io.decode_png(contents, channels=3)

    def transparent_png() -> tf.Tensor:
        rgba = tf.cast(tf.io.decode_png(contents, channels=4), tf.float32)
        opacity = rgba[..., 3:] / 255
        return tf.cast(tf.round(rgba[..., :3] * opacity + BACKGROUND * (1 - opacity)), tf.uint8)

    # Asked for an alpha channel that a 1- to 4-bit PNG lacks, TensorFlow makes it nearly clear.
    header = tf.strings.split(contents, b"IDAT", maxsplit=1)[0]
    colour_type = tf.io.decode_raw(header, tf.uint8, fixed_length=PNG_COLOUR_TYPE_OFFSET + 1)[-1]
    has_alpha = (colour_type >= 4) | (tf.size(tf.strings.split(header, b"tRNS")) > 1)
    is_jpeg, is_png = tf.io.is_jpeg(contents), tf.strings.substr(contents, 0, 4) == b"\x89PNG"
    with tf.control_dependencies([tf.Assert(is_jpeg | is_png, ["Send a JPEG or a PNG file."])]):
        return tf.case([(is_jpeg, jpeg), (has_alpha, transparent_png)], opaque_png)


def decode(contents: tf.Tensor, shape: tuple[int, ...]) -> tf.Tensor:
    """One file as upright float32 pixels of the given (height, width, channels)."""
    height, width, channels = shape
    orientation = _orientation(contents)
    is_sideways = orientation >= 5
    # Resized before it is turned, which is the same and far less work.
    size = tf.where(is_sideways, (width, height), (height, width))
    image = tf.round(tf.image.resize(_rgb(contents), size, antialias=True))
    image = tf.transpose(image, tf.where(is_sideways, (1, 0, 2), (0, 1, 2)))
    for axis, orientations in enumerate(((3, 4, 7, 8), (2, 3, 6, 7))):
        image = tf.where(
            tf.reduce_any(orientation == orientations), tf.reverse(image, [axis]), image
        )
    if channels == 1:
        image = tf.round(tf.reduce_sum(image * LUMA, axis=-1, keepdims=True))
    return tf.ensure_shape(image, shape)
