"""Recipes: everything about how a network is trained, as data that the one trainer reads."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from pcann_tf.data.augmentation import Augmentation
from pcann_tf.data.dataset import Dataset
from pcann_tf.data.handedness import can_mirror
from pcann_tf.data.library_augmentation import parse_augment
from pcann_tf.errors import InputError
from pcann_tf.models.names import population_count
from pcann_tf.settings import DEFAULT_STEP_SIZE, Settings


@dataclass(frozen=True)
class Phase:
    """A stretch of steps with one model, one image size and a fresh optimizer.

    `form` is what a PC-ANN is during it: "plain", "grouped" or "tree". A baseline runs the same
    phases and stays plain. `scale` shrinks the images.
    """

    form: str
    share: float
    augmentation: Augmentation
    scale: float = 1.0


class Progress(NamedTuple):
    of_run: float
    of_phase: float
    epochs_into_phase: float


@dataclass(frozen=True)
class Recipe:
    arch: str
    epochs: int
    batch_size: int
    phases: tuple[Phase, ...]
    optimizer: str
    optimizer_options: dict[str, float]
    learning_rate: float
    schedule: str
    label_smoothing: float
    group_options: dict[str, Any]
    step_size: float = DEFAULT_STEP_SIZE

    @property
    def mirrors(self) -> bool:
        return any(phase.augmentation.mirror != "never" for phase in self.phases)

    @property
    def populations(self) -> int:
        return population_count(self.arch)

    def phase_steps(self, examples: int) -> list[range]:
        """The steps of each phase; none is empty."""
        total = max(math.ceil(self.epochs * examples / self.batch_size), len(self.phases))
        spare = total - len(self.phases)
        shares = np.cumsum([0.0, *(phase.share for phase in self.phases)])
        bounds = [round(share / shares[-1] * spare) + index for index, share in enumerate(shares)]
        return [range(*pair) for pair in itertools.pairwise(bounds)]

    def rate_at(self, step: int, phase: range, total: int) -> float:
        done = step - phase.start
        progress = Progress((step + 0.5) / total, done / len(phase), done * self.epochs / total)
        return self.learning_rate * SCHEDULES[self.schedule](progress)


MIN_SIDE_TO_SHRINK = 24
FEW_IMAGES, MOST_IMAGES_FOR_POPULATIONS = 2000, 10_000
SEEDED = {"seeding": "similarity", "weight_strength": 2.0}
WARM_UP = 0.03
WARM_UP_STAIRS = 5
PAPER_EPOCHS, MILESTONES = 100, (0.1, 0.3, 0.5)


def _tenths(of_stage: float) -> float:
    return 0.1 ** sum(of_stage >= point for point in MILESTONES)


# Name -> the rate's factor.
SCHEDULES: dict[str, Callable[[Progress], float]] = {
    "triangle": lambda at: min(at.of_run / WARM_UP, (1 - at.of_run) / (1 - WARM_UP)),
    "stairs_up": lambda at: min(math.ceil(100 * at.of_run) / WARM_UP_STAIRS, 1),
    "tenths_each_stage": lambda at: _tenths(at.of_phase),
    "tenths_by_epoch": lambda at: _tenths(at.epochs_into_phase / PAPER_EPOCHS),
}


def paper(settings: Settings, dataset: Dataset) -> Recipe:
    """Appendix C of the population-coding paper, with the whole schedule in each stage."""
    crops = Augmentation(shift=4, mirror="never" if settings.mirror == "no" else "random")
    return Recipe(
        arch=settings.arch or "wrn-16-8",
        epochs=settings.epochs or PAPER_EPOCHS * settings.stages,
        batch_size=min(64, len(dataset.train)),
        phases=(Phase("grouped", 0.5, crops), Phase("tree", 0.5, crops))[: settings.stages],
        optimizer="adam_l2",
        optimizer_options={"l2": 5e-4},
        learning_rate=1e-4,
        schedule="tenths_each_stage",
        label_smoothing=0.0,
        group_options={"seeding": "none"},
    )


def paper_short(settings: Settings, dataset: Dataset) -> Recipe:
    """The paper's stages, cut short. After 30 epochs, 98% of the summed rate is spent."""
    return replace(
        paper(settings, dataset),
        epochs=settings.epochs or 30 * settings.stages,
        schedule="tenths_by_epoch",
    )


def long_tail(settings: Settings, dataset: Dataset) -> Recipe:
    """The predictive-coding paper's long-tail protocol. A PC-ANN groups midway."""
    plain = Augmentation(mirror="random" if settings.mirror == "yes" else "never")
    return Recipe(
        arch=settings.arch or "unit_mlp",
        epochs=settings.epochs or 100,
        batch_size=min(128, len(dataset.train)),
        phases=_at_full_size(plain),
        optimizer="sgd_l2",
        optimizer_options={"momentum": 0.9, "l2": 2e-4},
        learning_rate=0.1,
        schedule="stairs_up",
        label_smoothing=0.0,
        group_options=SEEDED,
        # The paper's step is FixedPred's. Strict's beliefs diverge at it.
        step_size=DEFAULT_STEP_SIZE if settings.learning_rule == "strict" else 0.5,
    )


def _at_full_size(how: Augmentation) -> tuple[Phase, ...]:
    return Phase("plain", 0.5, how), Phase("grouped", 0.15, how), Phase("tree", 0.35, how)


def _fast_phases(side: int, mirror: str) -> tuple[Phase, ...]:
    whole = Augmentation(side // 16, mirror, jitter=0.15)
    if side < MIN_SIDE_TO_SHRINK:
        return _at_full_size(whole)
    # Zooming in keeps the objects of the shrunken images near their true size.
    zoomed = replace(whole, zoom=0.35)
    return (
        Phase("plain", 0.2, zoomed, scale=0.5),
        Phase("plain", 0.3, zoomed, scale=0.75),
        Phase("grouped", 0.15, zoomed, scale=0.75),
        Phase("tree", 0.175, zoomed),
        # Zooming resists overfitting, but it blurs, so the run must end on images as they are.
        Phase("tree", 0.175, whole),
    )


def _mirror(settings: Settings, dataset: Dataset) -> str:
    mirrors = can_mirror(dataset) if settings.mirror == "auto" else settings.mirror == "yes"
    return "alternate" if mirrors else "never"


def _fine_tuning(settings: Settings, dataset: Dataset) -> Recipe:
    """A trained network knows which classes are alike, so grouping starts at once."""
    count = len(dataset.train)
    crops = Augmentation(mirror=_mirror(settings, dataset), zoom=0.25, jitter=0.15)
    # A deep split has to move most weights. Otherwise they are nearly right as they are.
    rate = 5e-4 if settings.splits_deep else 1e-4
    return Recipe(
        arch=settings.arch or "",
        epochs=settings.epochs or round(5 * max(1000 / count, 1) ** 0.5),
        batch_size=min(32, count),
        phases=(Phase("grouped", 0.4, crops), Phase("tree", 0.6, crops)),
        optimizer="fine_tuning_adam",
        optimizer_options={"classifier_rate": 5e-3 / rate},
        learning_rate=rate,
        schedule="triangle",
        label_smoothing=0.1,
        group_options=SEEDED,
    )


def _fast_arch(settings: Settings, count: int, side: int) -> str:
    if side < 16:
        return "fast-16"
    if count < FEW_IMAGES:
        return "fast-32"
    has_populations = settings.method != "baseline" and settings.allows_populations
    # Two of 44 have slightly fewer weights and multiply-adds than one of 64.
    return "fast-44x2" if has_populations and count <= MOST_IMAGES_FOR_POPULATIONS else "fast-64"


def fast(settings: Settings, dataset: Dataset) -> Recipe:
    """Tuned on CIFAR-100, and scaled from there by the number and the size of the images."""
    if settings.is_pretrained:
        return _fine_tuning(settings, dataset)
    count, side = len(dataset.train), min(dataset.image_shape[:2])
    epochs = settings.epochs or round(22 * max(50_000 / count, 1) ** 0.17)
    batch_size = min(2 ** round(math.log2(2 * math.sqrt(count))), 256, count)
    # A kernel's turns add up like a random walk. A longer walk resists overfitting.
    walk = 2.1 * epochs**0.2
    arch = settings.arch or _fast_arch(settings, count, side)
    # With few images, a quick classifier on normalised features learns them by heart.
    restraint = min(max(count / 50_000, 0.1), 1) if arch.lower().startswith("fast") else 1
    return Recipe(
        arch=arch,
        epochs=epochs,
        batch_size=batch_size,
        phases=_fast_phases(side, _mirror(settings, dataset)),
        optimizer="muon",
        optimizer_options={"momentum": 0.7, "dense_rate": 0.02 * restraint, "other_rate": 0.2},
        learning_rate=min(walk / math.sqrt(epochs * count / batch_size), 0.2),
        schedule="triangle",
        label_smoothing=0.3,
        group_options=SEEDED,
    )


RECIPES: dict[str, Callable[[Settings, Dataset], Recipe]] = {
    "fast": fast,
    "paper": paper,
    "paper_short": paper_short,
    "long_tail": long_tail,
}


def recipe_for(settings: Settings, dataset: Dataset) -> Recipe:
    recipe, layers = RECIPES[settings.recipe](settings, dataset), parse_augment(settings.augment)
    if settings.seeding == "errors" and recipe.phases[0].form != "plain":
        raise InputError(
            "This recipe groups before any training, and so has no errors to seed from."
        )
    if recipe.batch_size < settings.devices:
        raise InputError(f"A batch of {recipe.batch_size} cannot feed {settings.devices} devices.")
    phases = (
        replace(
            phase,
            form="grouped" if phase.form == "tree" and settings.stages == 1 else phase.form,
            augmentation=replace(phase.augmentation, layers=tuple(layers)),
        )
        for phase in recipe.phases
    )
    seeding = "random" if settings.method == "random" else settings.seeding
    return replace(
        recipe,
        batch_size=recipe.batch_size - recipe.batch_size % settings.devices,
        phases=tuple(phases),
        group_options=recipe.group_options | ({"seeding": seeding} if seeding else {}),
        learning_rate=settings.learning_rate or recipe.learning_rate,
        step_size=settings.step_size or recipe.step_size,
    )
