"""Images that are numbers already: arrays, a `tf.data.Dataset`, and scikit-learn's digits."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from pcann_tf.data.listing import PART_NAMES, Batch, Listing, Stream, canonical
from pcann_tf.errors import InputError

BATCH_VALUES = 1 << 22
CHANNEL_COUNTS = (1, 3, 4)


def channels_last(batch: np.ndarray) -> np.ndarray:
    if batch.ndim == 3:
        return batch[..., None]
    if batch.ndim == 4 and batch.shape[-1] in CHANNEL_COUNTS:
        return batch
    if batch.ndim == 4 and batch.shape[1] in CHANNEL_COUNTS:
        return np.moveaxis(batch, 1, -1)
    raise InputError(
        "Images must have the shape (N, height, width), or (N, height, width, channels) with 1, 3 "
        f"or 4 channels; each of these has the shape {batch.shape[1:]}."
    )


def label_names(labels: Any, classes: Sequence[str] = ()) -> list[str]:
    """From names, or from class numbers or one-hot rows, which `classes` may give names to."""
    array = np.asarray(labels)
    array = array.reshape(len(array), -1)
    if array.dtype.kind in "SUO" and array.shape[1] == 1:
        texts = (item.decode() if isinstance(item, bytes) else str(item) for item in array[:, 0])
        return [canonical(text) for text in texts]
    if array.shape[1] > 1 and np.isin(array, (0, 1)).all() and (array.sum(axis=1) == 1).all():
        array = array.argmax(axis=1)[:, None]
    if array.shape[1] > 1 or not np.isfinite(array).all() or (array != np.round(array)).any():
        raise InputError("Each image needs one label: a name, a whole number or a one-hot row.")
    numbers = array[:, 0].astype(int).tolist()
    if classes and not 0 <= min(numbers) <= max(numbers) < len(classes):
        raise InputError(
            f"With {len(classes)} class names, labels run from 0 to {len(classes) - 1}."
        )
    return [classes[number] if classes else str(number) for number in numbers]


def rows_per_batch(shape: Sequence[int]) -> int:
    return max(BATCH_VALUES // max(int(np.prod(shape[1:])), 1), 1)


def labelled_stream(
    origin: str,
    count: int,
    chunks: Callable[[], Iterable[np.ndarray]],
    labels: Any,
    classes: Sequence[str] = (),
) -> Stream:
    """`count` images that arrive in chunks, with all their labels at hand."""
    if np.ndim(labels) == 0 or len(labels) != count:
        raise InputError(f"There are {count} images but {np.size(labels)} labels in {origin}.")
    names = label_names(labels, classes) if count else []

    def batches() -> Iterator[Batch]:
        done = 0
        for chunk in chunks():
            yield channels_last(chunk), names[done : done + len(chunk)]
            done += len(chunk)

    return Stream(origin, batches)


def _array_stream(origin: str, x: Any, y: Any, classes: Sequence[str]) -> Stream:
    def chunks() -> Iterator[np.ndarray]:
        # A list may hold images of different sizes.
        step = rows_per_batch(x.shape) if hasattr(x, "shape") else 1
        return (np.asarray(x[start : start + step]) for start in range(0, len(x), step))

    return labelled_stream(origin, len(x), chunks, y, classes)


def dataset_stream(origin: str, dataset: Any, classes: Sequence[str]) -> Stream:
    """From a `tf.data.Dataset` of images with labels, batched or not."""
    import tensorflow as tf

    spec = dataset.element_spec
    if isinstance(spec, Mapping) and {"image", "label"} <= set(spec):
        dataset = dataset.map(lambda example: (example["image"], example["label"]))
    elif not isinstance(spec, tuple) or len(spec) != 2:
        raise InputError(f"A tf.data.Dataset must give (image, label) pairs; got {spec}.")
    if dataset.cardinality() == tf.data.INFINITE_CARDINALITY:
        raise InputError("The tf.data.Dataset never ends; leave out its repeat().")

    def batches() -> Iterator[Batch]:
        for x, y in dataset.as_numpy_iterator():
            is_one = (
                np.ndim(y) == 0 or (x.ndim == 3 and x.shape[-1] in CHANNEL_COUNTS) or x.ndim == 2
            )
            x, y = (x[None], [y]) if is_one else (x, y)
            yield channels_last(x), label_names(y, classes)

    return Stream(origin, batches, is_ordered=False)


def _is_part(data: Any) -> bool:
    return hasattr(data, "element_spec") or (isinstance(data, tuple) and len(data) == 2)


def read_python(data: Any, classes: Sequence[str] | None = None) -> Listing:
    """One part, a (train, test) pair of parts, or a mapping of them. A part is `(x, y)` or a
    `tf.data.Dataset`."""
    if isinstance(data, Mapping):
        given = {PART_NAMES.get(key, ""): part for key, part in data.items()}
    elif isinstance(data, tuple | list) and len(data) == 2:
        is_pair = all(map(_is_part, data))
        given = {"train": data[0], "test": data[1]} if is_pair else {"train": tuple(data)}
    else:
        given = {"train": data}
    if "" in given or "train" not in given or not all(map(_is_part, given.values())):
        raise InputError(
            "data must be a path, a name, (x, y), a tf.data.Dataset, or a mapping from train, "
            "validation and test to those last two."
        )
    order = getattr(given["train"], "class_names", ()) if classes is None else classes
    order = [canonical(str(name)) for name in order]
    if len(set(order)) < len(order):
        raise InputError(f"classes has a name twice: {order}.")
    parts = {}
    for name, part in given.items():
        if isinstance(part, tuple):
            parts[name] = _array_stream(f"the {name} arrays", part[0], part[1], order)
        else:  # each of Keras's folder data sets numbers its own classes
            names = getattr(part, "class_names", order) if classes is None else order
            parts[name] = dataset_stream(f"the {name} dataset", part, list(map(canonical, names)))
    return Listing(parts, order)


def read_digits() -> Listing:
    from sklearn.datasets import load_digits  # slow to import, and rarely needed

    digits = load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    return Listing({"train": _array_stream("scikit-learn", images, digits.target, ())})
