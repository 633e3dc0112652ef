"""Data sets from tensorflow-datasets, which keeps them in `$TFDS_DATA_DIR`."""

import os
import re
from dataclasses import replace
from typing import Any

from pcann_tf.data.layouts.arrays import dataset_stream
from pcann_tf.data.listing import PART_NAMES, Listing, Stream
from pcann_tf.errors import InputError, first_line
from pcann_tf.runtime import import_extra

PREFIX = "tfds:"
# The papers' data sets, which need no prefix.
BARE_NAMES = {
    **{name: name for name in ("cifar10", "cifar100", "mnist", "fashion_mnist", "omniglot")},
    **{name: name for name in ("celeb_a", "domainnet", "imagenet_r", "imagenet_a")},
    "celeba": "celeb_a",
}
# Its splits are different classes, so neither can test the other.
POOLED = {"omniglot": "train+test"}


def tfds_name(data: str) -> str | None:
    if data.startswith(PREFIX):
        return data.removeprefix(PREFIX)
    plain = re.sub(r"[-_](?=\d)", "", data.lower()).replace("-", "_")
    return BARE_NAMES.get(plain)


def _features(tfds: Any, info: Any, label: str | None) -> tuple[str, tuple[str, ...], list[str]]:
    """The image's key, the keys that lead to the label, and the class names."""
    features = dict(info.features.items())
    pictures = [key for key, kind in features.items() if isinstance(kind, tfds.features.Image)]
    labels = {
        key: ((key,), list(kind.names))
        for key, kind in features.items()
        if isinstance(kind, tfds.features.ClassLabel)
    }
    if isinstance(features.get("attributes"), tfds.features.FeaturesDict):  # as in CelebA
        names = features["attributes"].keys()
        labels |= {name: (("attributes", name), [f"not {name}", name]) for name in names}
    if not pictures or not labels:
        raise InputError(f"{info.name} is not for image classification; it has {list(features)}.")
    supervised = [key for key in info.supervised_keys or () if isinstance(key, str)]
    usual = (key for key in (*supervised, "label", "Male") if key in labels)
    label = label or next(usual, next(iter(labels)) if len(labels) == 1 else None)
    if label not in labels:
        raise InputError(f"--label must be one of {', '.join(labels)}; got {label!r}.")
    return next(key for key in (*supervised, "image", *pictures) if key in pictures), *labels[label]


def read_tfds(name: str, domain: str | None = None, label: str | None = None) -> Listing:
    """`domain` is the data set's config. It is downloaded only if it has not been prepared."""
    tfds = import_extra("tensorflow_datasets", "tfds", f"{PREFIX}{name}")
    # It reads that variable itself only once, as it is imported.
    options = {"config": domain, "data_dir": os.environ.get("TFDS_DATA_DIR")}
    try:
        builder = tfds.builder(name, **{key: value for key, value in options.items() if value})
        if not builder.is_prepared():
            config = tfds.download.DownloadConfig(try_download_gcs=False)
            builder.download_and_prepare(download_config=config)
    except Exception as error:  # each data set's download fails in its own way
        raise InputError(
            f"tensorflow-datasets cannot give {name!r}: {first_line(error)}"
        ) from error
    image, label_keys, classes = _features(tfds, builder.info, label)

    def pair(example: Any) -> tuple[Any, Any]:
        value = example
        for key in label_keys:
            value = value[key]
        return example[image], value

    def stream(split: str) -> Stream:
        pairs = builder.as_dataset(split, read_config=tfds.ReadConfig(try_autocache=False)).map(
            pair
        )
        return replace(dataset_stream(f"the {split} split", pairs, classes), is_ordered=True)

    def is_labelled(split: str) -> bool:
        """Competitions' test splits have -1 for every label."""
        return all(int(pair(example)[1]) >= 0 for example in builder.as_dataset(split).take(1))

    splits = [split for split in map(str, builder.info.splits) if is_labelled(split)]
    if builder.name in POOLED or len(splits) == 1:
        return Listing({"train": stream(POOLED.get(builder.name, splits[0]))}, classes)
    if "train" not in splits:
        raise InputError(f"{name} has no train split with labels; it has {splits}.")
    return Listing({PART_NAMES[s]: stream(s) for s in splits if s in PART_NAMES}, classes)
