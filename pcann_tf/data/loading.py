"""From the user's settings to the examples that a run trains on and is scored on."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from pcann_tf.data import subsets
from pcann_tf.data.dataset import Dataset, Examples
from pcann_tf.data.folders import read_folders
from pcann_tf.data.images import Size, with_channels
from pcann_tf.errors import InputError
from pcann_tf.publishing.card import Card
from pcann_tf.settings import Settings

TEST_SHARE = 0.2


def _read_digits(size: Size | None) -> Dataset:
    from sklearn.datasets import load_digits  # slow to import, and rarely needed

    digits = load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    if size:
        bilinear = Image.Resampling.BILINEAR
        images = np.array([Image.fromarray(image).resize(size[::-1], bilinear) for image in images])
    examples = Examples(images[..., None], digits.target)
    return Dataset("digits", tuple("0123456789"), {"train": examples}, {"train": "scikit-learn"})


NAMED_SETS: dict[str, Callable[[Size | None], Dataset]] = {"digits": _read_digits}


def _read(settings: Settings, size: Size | None) -> Dataset:
    path = Path(settings.data).expanduser()
    if path.is_dir():
        return read_folders(path, size, settings.skip_unreadable)
    if not path.exists() and settings.data in NAMED_SETS:
        return NAMED_SETS[settings.data](size)
    raise InputError(
        f"data must be a folder of class folders, or one of {', '.join(NAMED_SETS)}; "
        f"{settings.data!r} is neither."
    )


def load(settings: Settings, size: Size | None = None) -> Dataset:
    """Read the data, set the test and validation examples aside, then thin the rest."""
    side = settings.image_size
    dataset = _read(settings, size or ((side, side) if side else None))
    parts, origins = dict(dataset.parts), dict(dataset.origins)

    def set_aside(part: str, share: float) -> None:
        parts["train"], parts[part] = subsets.hold_out(parts["train"], share, settings.seed)
        origins[part] = f"a hold-out of {share:.0%} of each class, with seed {settings.seed}"

    if "test" not in parts and "validation" in parts:
        parts["test"], origins["test"] = parts.pop("validation"), origins.pop("validation")
    elif "test" not in parts:
        set_aside("test", TEST_SHARE)
    if settings.validation:
        set_aside("validation", settings.validation)
    available = np.bincount(parts["train"].labels)
    sizes = subsets.class_sizes(available, settings.fraction, settings.imbalance)
    parts["train"] = subsets.subset(parts["train"], sizes, settings.seed)
    return replace(dataset, parts=parts, origins=origins)


def load_for(card: Card, data: str) -> Dataset:
    """The data as a card's model sees it: at its size, in its class order, with its hold-outs."""
    height, width, channels = card.input_shape
    dataset = load(replace(Settings(**card.settings), data=data), (height, width))
    if unknown := sorted(set(dataset.classes) - set(card.classes)):
        raise InputError(f"{data} has classes that the model {card.name} lacks: {unknown}.")
    numbers = np.array([card.classes.index(name) for name in dataset.classes])
    parts = {
        part: Examples(with_channels(examples.images, channels), numbers[examples.labels])
        for part, examples in dataset.parts.items()
    }
    return replace(dataset, classes=tuple(card.classes), parts=parts)
