"""Seeded, stratified selections of examples."""

import math
from collections.abc import Callable

import numpy as np

from pcann_tf.data.dataset import Examples
from pcann_tf.errors import InputError

POWER_LAW_RATIO = 20


def _power_law(classes: int, gamma: float) -> np.ndarray:
    """a / (c^gamma + b), solved for a first class 20 times the last; as shares of the first."""
    powers = (np.arange(1, classes + 1) / classes) ** gamma
    return 1 / (1 + (POWER_LAW_RATIO - 1) * (powers - powers[0]) / (1 - powers[0]))


def _exponential(classes: int, ratio: float) -> np.ndarray:
    return ratio ** -np.linspace(0, 1, classes)


# Profile name -> each class's size as a share of the largest, from the class count and a number.
IMBALANCES: dict[str, Callable[[int, float], np.ndarray]] = {
    "power": _power_law,
    "exp": _exponential,
}


def parse_imbalance(text: str) -> tuple[str, float]:
    profile, _, number = text.partition(":")
    try:
        value = float(number)
    except ValueError:
        value = math.nan
    if profile not in IMBALANCES or not (1 if profile == "exp" else 1e-6) <= value < math.inf:
        raise InputError(
            "imbalance must be like power:0.2, with a positive number, or exp:100, with a ratio "
            f"from 1 up; got {text!r}."
        )
    return profile, value


def class_sizes(available: np.ndarray, fraction: float, imbalance: str | None) -> np.ndarray:
    """How many examples each class keeps: at least one, and no more than it has."""
    sizes = np.rint(available * fraction)
    if imbalance:
        profile, value = parse_imbalance(imbalance)
        # The long-tail protocol starts from an even share: 6,000 for MNIST, whose classes differ.
        largest = sizes.mean() if profile == "exp" else sizes.max()
        # The small term keeps an exact size from being floored to one less.
        limits = np.floor(largest * IMBALANCES[profile](len(sizes), value) + 1e-6)
        sizes = np.minimum(sizes, limits)
    return np.maximum(sizes, 1).astype(int)


def subset(examples: Examples, sizes: np.ndarray, seed: int) -> Examples:
    """Up to `sizes[c]` examples of class c. For one seed, a smaller subset lies in a larger."""
    order = np.random.default_rng(seed).permutation(len(examples))
    labels = examples.labels[order]
    rows = np.concatenate([order[labels == number][:size] for number, size in enumerate(sizes)])
    return examples if len(rows) == len(examples) else examples.take(np.sort(rows))


def hold_out(examples: Examples, share: float, seed: int) -> tuple[Examples, Examples]:
    """(kept, held): `share` of each class is held, and equal images stay on one side.

    The choice does not depend on the pixels' values, so every image size gets the same one.
    """
    first_seen: dict[bytes, int] = {}
    copy_of, hashes = np.empty(len(examples), int), examples.picture_hashes()
    for row in np.random.default_rng((seed, len(examples))).permutation(len(examples)):
        copy_of[row] = first_seen.setdefault(hashes[row], len(first_seen))
    pictures = [np.unique(copy_of[examples.labels == c]) for c in np.unique(examples.labels)]
    # A picture filed under two classes stays in training, where it cannot empty either class.
    is_shared = np.bincount(np.concatenate(pictures)) > 1
    chosen = [
        own[~is_shared[own]][: min(max(round(share * len(own)), 1), len(own) - 1)]
        for own in pictures
    ]
    held = np.isin(copy_of, np.concatenate(chosen))
    if not held.any():
        raise InputError("Too few images to hold any out: a class needs two different images.")
    return examples.take(~held), examples.take(held)
