"""Which images may score a set of models, and which they all trained on."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pcann_tf.data import loading
from pcann_tf.data.dataset import Dataset
from pcann_tf.errors import InputError
from pcann_tf.evaluation.request import Choices
from pcann_tf.evaluation.samples import Sample
from pcann_tf.evaluation.subjects import Shape, Subject
from pcann_tf.settings import CELEBA_SKEWED, Settings


@dataclass(frozen=True, eq=False)
class Holdouts:
    """`names` holds the file or row of every image of the data."""

    data_name: str
    test: Sample
    train: Sample
    names: np.ndarray
    notes: list[str]


def _among(names: np.ndarray, others: np.ndarray) -> np.ndarray:
    return np.fromiter(map(set(others).__contains__, names), bool, len(names))


def read_views(
    subjects: Sequence[Subject], settings: Settings, in_memory: Any = None, **options: Any
) -> dict[Shape, Dataset]:
    """The data as it comes, read once at each size."""
    shapes = dict.fromkeys(subject.shape for subject in subjects)
    sizes = dict.fromkeys(shape[:2] for shape in shapes)
    read = {size: loading.read(settings, size, in_memory, **options) for size in sizes}
    return {shape: read[shape[:2]] for shape in shapes}


def _settings(subjects: Sequence[Subject], data: Any, choices: Choices) -> Settings:
    given = {"domain": choices.domain, "label": choices.label}
    cards = [subject.card for subject in subjects]
    each = [loading.settings_for(card, data, **given) for card in cards]
    chosen: dict[str, Any] = {}
    for key in given:
        if len(values := {getattr(settings, key) for settings in each} - {None}) > 1:
            raise InputError(f"The models differ in their {key}; choose one with --{key}.")
        chosen[key] = next(iter(values), None)
    is_skewed = any(settings.shortcut == CELEBA_SKEWED for settings in each)
    return Settings(
        data=each[0].data,
        shortcut=CELEBA_SKEWED if is_skewed else None,
        skip_unreadable=choices.skip_unreadable or any(item.skip_unreadable for item in each),
        **chosen,
    )


def _as_recorded(subject: Subject, dataset: Dataset) -> Dataset | None:
    """The parts of the model's own run, if this data yields its very test images."""
    if subject.card is None:
        return None
    try:
        again = loading.divide(dataset, Settings(**subject.card.settings))
    except InputError:  # too few images to be the same data
        return None
    again = again.with_channels(subject.shape[2])
    return again if again.test.digest == subject.card.split["test"]["sha256"] else None


def _rows(
    subject: Subject, dataset: Dataset, test: Sample, train: Sample
) -> tuple[np.ndarray, np.ndarray, str]:
    """Which of `test` may score the model, which of `train` it learnt from, and how we know."""
    card, has_test = subject.card, len(dataset.parts) > 1
    if recorded := _as_recorded(subject, dataset):
        is_held = _among(test.names, recorded.test.names)
        copies = int(test.take(is_held).seen_by(subject).sum())
        note = f"{subject.name} has its recorded test images, from {recorded.origins['test']}."
        note += f" Copies of training images among them: {copies:,}." if copies else ""
        is_learnt = _among(train.names, recorded.train.names)
        return is_held, is_learnt if subject.seen is None else train.seen_by(subject), note
    if subject.seen is not None:
        is_seen = test.seen_by(subject)
        note = f"These are not the recorded test images of {subject.name}. "
        note += f"It trained on {is_seen.sum():,} of them" + (
            ", which are left out." if is_seen.any() else "."
        )
        return ~is_seen, train.seen_by(subject), note
    if card and not has_test and card.settings["data"] == dataset.name:
        raise InputError(
            f"{dataset.name} has changed since {subject.name} was trained, so its hold-out cannot "
            "be drawn again. Give images that it has not seen, in a folder of another name."
        )
    note = f"Nothing records which images {subject.name} trained on; it is taken not to have seen "
    note += "the test images, and to have learnt the training images." if has_test else "these."
    return np.ones(len(test), bool), np.full(len(train), has_test), note


def find_holdouts(subjects: Sequence[Subject], data: Any, choices: Choices) -> Holdouts:
    views = read_views(subjects, _settings(subjects, data, choices), loading.describe(data)[1])
    dataset = views[subjects[0].shape]
    test, train = (
        Sample.pooled(views, part) for part in (loading.scored_part(dataset.parts), "train")
    )
    is_shared = test.known_to(subjects)
    if not is_shared.any():
        raise InputError(
            f"No class of {dataset.name}, such as {test.classes[0]!r}, is known to every model; "
            f"{subjects[-1].name} has classes such as {subjects[-1].classes[0]!r}. Name "
            "their images with --data."
        )
    held, learnt, notes = zip(
        *(_rows(s, views[s.shape], test, train) for s in subjects), strict=True
    )
    test = test.take(np.all(held, axis=0) & is_shared[test.labels])
    train = train.take(np.all(learnt, axis=0) & is_shared[train.labels])
    if not len(test):
        raise InputError(
            f"{dataset.name} has no image that was kept from every model's training. Give a test "
            "set, or train the models with one --seed."
        )
    summary = f"All models are scored on the same {len(test):,} images"
    if is_shared.all():
        summary += "."
    else:
        summary += f", of the {is_shared.sum()} classes of {len(is_shared)} that they all know."
    names = np.concatenate([part.names for part in dataset.parts.values()])
    return Holdouts(dataset.name, test, train, names, [summary, *notes])
