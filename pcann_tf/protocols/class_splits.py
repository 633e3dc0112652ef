"""Which classes go to which task, or to which part of a few-shot run."""

import re
from collections.abc import Mapping, Sequence

import numpy as np

from pcann_tf.data.dataset import Dataset
from pcann_tf.errors import InputError

PARTS = ("train", "validation", "test")
VALIDATION_SHARE, TEST_SHARE = 0.16, 0.2
# The split of Vinyals et al. (2016). The other characters are for training.
OMNIGLOT = {
    "validation": "Armenian|Bengali|Early_Aramaic|Hebrew|Mkhedruli",
    "test": r"Kannada|Keble|Malayalam|Manipuri|Mongolian|Old_Church_Slavonic|Oriya|Sylheti"
    r"|Syriac_\(Serto|Tengwar|Tibetan|ULOG|Gurmukhi/character4[2-5]",
}


def into_tasks(dataset: Dataset, count: int) -> list[np.ndarray]:
    """Runs of consecutive classes, as even in size as can be."""
    if 2 * count > len(dataset.classes):
        raise InputError(
            f"A task needs two classes, so the {len(dataset.classes)} of {dataset.name} cannot "
            f"make {count} tasks."
        )
    tasks = np.array_split(np.arange(len(dataset.classes)), count)
    for part, examples in dataset.parts.items():
        for classes in tasks:
            if not np.isin(classes, examples.labels).any():
                names = [dataset.classes[number] for number in classes]
                raise InputError(f"The task of the classes {names} has no {part} images.")
    return tasks


def omniglot_parts(classes: Sequence[str]) -> dict[str, str]:
    return {
        name: next((part for part, start in OMNIGLOT.items() if re.match(start, name)), "train")
        for name in classes
    }


def into_parts(
    classes: Sequence[str], given: Mapping[str, str], least_for_test: int, seed: int
) -> dict[str, np.ndarray]:
    """Class numbers. A part that `given` has no class for is drawn from the training classes."""
    homes = np.array([given.get(name, "train") for name in classes], object)
    if "test" not in homes:
        homes[homes == "validation"] = "test"
    order = np.random.default_rng((seed, 7)).permutation(len(classes))
    for part, share, least in (
        ("test", TEST_SHARE, least_for_test),
        ("validation", VALIDATION_SHARE, 2),
    ):
        if part not in homes:
            homes[order[homes[order] == "train"][: max(round(share * len(classes)), least)]] = part
    parts = {part: np.flatnonzero(homes == part) for part in PARTS}
    if min(map(len, parts.values())) < 2:
        raise InputError(
            f"The {len(classes)} classes are too few: training and validation need two each, and "
            f"the test {least_for_test} others."
        )
    return parts
