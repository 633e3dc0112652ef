"""What each ingredient of the fast recipe is worth: one is taken out at a time."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest import mock

import pcann_tf
from benchmarks.options import DATA
from benchmarks.timing import Results
from pcann_tf.training import recipes
from pcann_tf.training.recipes import Recipe

ADAM_RATES = (0.002, 0.008)


def _augmented(recipe: Recipe, **changes: Any) -> Recipe:
    phases = (replace(p, augmentation=replace(p.augmentation, **changes)) for p in recipe.phases)
    return replace(recipe, phases=tuple(phases))


def _at_full_size(recipe: Recipe) -> Recipe:
    """With as many pixels in all, and so fewer epochs."""
    area = sum(phase.share * phase.scale**2 for phase in recipe.phases)
    phases = tuple(replace(phase, scale=1.0) for phase in recipe.phases)
    return replace(recipe, phases=phases, epochs=round(area * recipe.epochs))


def _with_adam(rate: float) -> Callable[[Recipe], Recipe]:
    options = {"l2": 5e-4}
    return lambda it: replace(
        it, optimizer="adam_l2", optimizer_options=options, learning_rate=rate
    )


VARIANTS: dict[str, Callable[[Recipe], Recipe]] = {
    "whole recipe": lambda recipe: recipe,
    **{f"Adam at {rate}": _with_adam(rate) for rate in ADAM_RATES},
    "no label smoothing": lambda recipe: replace(recipe, label_smoothing=0.0),
    "no shrinking": _at_full_size,
    "no zoom": lambda recipe: _augmented(recipe, zoom=0.0),
    "zoom to the end": lambda recipe: _augmented(recipe, zoom=recipe.phases[0].augmentation.zoom),
}


def score_ingredients(folder: Path) -> Results:
    """The accuracy of a narrow baseline on 5,000 training images, scored on 10,000 others."""
    dataset = pcann_tf.load_data(DATA.value, validation=0.2, fraction=0.125)
    # As a test set, the validation images are scored once, and not after every epoch.
    parts = {"train": dataset.train, "test": dataset.parts["validation"]}
    data = {name: (part.images[:], part.labels) for name, part in parts.items()}

    def score(name: str) -> Results:
        with mock.patch.dict(recipes.RECIPES, fast=lambda *it: VARIANTS[name](recipes.fast(*it))):
            options = {"method": "baseline", "arch": "fast-24", "quiet": True}
            card = pcann_tf.train(data, out=folder / "ingredients" / name, **options).card
        return {"accuracy": card.metrics["accuracy"], "seconds": card.train_seconds}

    return {name: score(name) for name in VARIANTS}
