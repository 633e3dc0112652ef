"""From the user's settings to the examples that a run trains on and is scored on."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import Image

from pcann_tf.data import subsets
from pcann_tf.data.dataset import Dataset, Examples
from pcann_tf.data.folders import read_folders
from pcann_tf.errors import InputError
from pcann_tf.settings import Settings

TEST_SHARE = 0.2


def _read_digits(image_size: int | None) -> Dataset:
    from sklearn.datasets import load_digits  # slow to import, and rarely needed

    digits = load_digits()
    images = np.rint(digits.images * (255 / 16)).astype(np.uint8)
    if image_size:
        size, bilinear = (image_size, image_size), Image.Resampling.BILINEAR
        images = np.array([Image.fromarray(image).resize(size, bilinear) for image in images])
    examples = Examples(images[..., None], digits.target)
    return Dataset("digits", tuple("0123456789"), {"train": examples}, {"train": "scikit-learn"})


NAMED_SETS: dict[str, Callable[[int | None], Dataset]] = {"digits": _read_digits}


def _read(settings: Settings) -> Dataset:
    path = Path(settings.data).expanduser()
    if path.is_dir():
        return read_folders(path, settings.image_size, settings.skip_unreadable)
    if not path.exists() and settings.data in NAMED_SETS:
        return NAMED_SETS[settings.data](settings.image_size)
    raise InputError(
        f"data must be a folder of class folders, or one of {', '.join(NAMED_SETS)}; "
        f"{settings.data!r} is neither."
    )


def load(settings: Settings) -> Dataset:
    """Read the data, set the test and validation examples aside, then thin the rest."""
    dataset = _read(settings)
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
