"""Shortcut learning: accuracy once the cue no longer tells the truth."""

from pathlib import Path

import numpy as np

from pcann_tf.data import cues, loading
from pcann_tf.data.layouts import benchmarks
from pcann_tf.errors import NotApplicableError
from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.bench import BATCH_PIXELS, Bench, with_cue
from pcann_tf.evaluation.results import Findings, Row
from pcann_tf.evaluation.samples import Sample
from pcann_tf.evaluation.subjects import Subject

CELEBA_SEXES = {"Male": "men", "not Male": "women"}


def cues_of(bench: Bench) -> dict[str, Subject]:
    """Each cue to plant, and the model by whose class numbers its colours go."""
    owners = {
        s.shortcut: s for s in reversed(bench.subjects) if s.shortcut and s.shortcut in cues.CUES
    }
    if asked := bench.request.shortcut:
        return {asked: owners.get(asked, bench.subjects[0])}
    return owners


def misleading(sample: Sample, cue: str, owner: Subject, seed: int | tuple[int, ...]) -> Sample:
    """Each image with the cue of another class, drawn at random."""
    count = len(owner.classes)
    shifts = np.random.default_rng(seed).integers(1, count, len(sample))
    return with_cue(sample, cue, (sample.targets(owner) + shifts) % count, count)


def _worst(bench: Bench, conditions: list[np.ndarray], groups: np.ndarray) -> Row:
    """The lowest accuracy of any group of images in any condition."""

    def lowest(rows: np.ndarray) -> np.ndarray:
        sizes = np.bincount(groups[rows])
        hits = [[np.bincount(groups[rows], own[rows]) for own in correct] for correct in conditions]
        return (np.array(hits)[..., sizes > 0] / sizes[sizes > 0]).min(axis=(0, 2))

    return statistics.of_resamples("worst subgroup", lowest, len(groups), bench.request.seed)


def _planted(bench: Bench, cue: str, owner: Subject) -> Findings:
    test, subjects, batches = bench.test, bench.subjects, []
    for number, batch in enumerate(test.batches(BATCH_PIXELS)):
        agreeing = with_cue(batch, cue, batch.targets(owner), len(owner.classes))
        conflicting = misleading(batch, cue, owner, (bench.request.seed, number))
        batches.append([sample.correct(subjects) for sample in (agreeing, conflicting, batch)])
    agrees, conflicts, clean = np.concatenate(batches, axis=-1)
    marked = {"cue agrees": agrees, "cue conflicts": conflicts}
    rows = [statistics.of_images(*item) for item in (marked | {"no cue": clean}).items()]
    rows.append(_worst(bench, list(marked.values()), test.labels))
    method = (
        f"Top-1 accuracy on all {len(test):,} test images, with the {cue} of their own class, of "
        "another class, or of none. A subgroup is one class with a cue that agrees or conflicts."
    )
    subgroups = [
        statistics.of_images(f"{test.classes[number]}, {name}", correct[:, test.labels == number])
        for number in np.unique(test.labels)
        for name, correct in marked.items()
    ]
    key, title = f"shortcut_{cue}", f"Shortcut: planted {cue}"
    details = (f"{key}_subgroups", f"{title}, by subgroup", "The same, for each class.", subgroups)
    return Findings([bench.table(key, title, method, rows), bench.table(*details, chart=None)])


def _celeba(bench: Bench, root: Path) -> Findings:
    test, blond = bench.test, benchmarks.celeba_blond(root)
    correct = test.correct(bench.subjects)
    groups = 2 * test.labels + [name in blond for name in test.names]
    names = [f"{hair} {CELEBA_SEXES[sex]}" for sex in test.classes for hair in ("other", "blond")]
    rows = [statistics.of_images(name, correct[:, groups == n]) for n, name in enumerate(names)]
    rows.append(_worst(bench, [correct], groups))
    method = (
        f"Top-1 accuracy on all {len(test):,} test images, by sex and hair colour. CelebA-Skewed "
        "trains on blond women and other men alone."
    )
    return Findings([bench.table("shortcut_celeba", "Shortcut: CelebA", method, rows)])


def measure(bench: Bench) -> Findings:
    found = [_planted(bench, cue, owner) for cue, owner in cues_of(bench).items()]
    root = Path(loading.describe(bench.data)[0]).expanduser()
    if set(bench.test.classes) == set(CELEBA_SEXES) and benchmarks.is_celeba(root):
        found.append(_celeba(bench, root))
    if not found:
        raise NotApplicableError(
            "No model was trained with --shortcut=colour or patch, and the data is not CelebA."
        )
    return sum(found, Findings())
