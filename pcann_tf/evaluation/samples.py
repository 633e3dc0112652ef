"""The same pictures, at the input shape of each model."""

import os
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from pcann_tf.data.dataset import Dataset, Examples
from pcann_tf.data.images import from_array, read_all, with_channels
from pcann_tf.data.stored import Images
from pcann_tf.evaluation.subjects import Shape, Subject
from pcann_tf.publishing import fingerprints


@dataclass(frozen=True, eq=False)
class Sample:
    """The views differ only in their pixels. Their labels are numbers in `classes`."""

    views: dict[Shape, Examples]
    classes: tuple[str, ...]

    @classmethod
    def pooled(cls, datasets: Mapping[Shape, Dataset], part: str) -> Sample:
        views = {
            shape: data.with_channels(shape[2]).parts[part] for shape, data in datasets.items()
        }
        return cls(views, next(iter(datasets.values())).classes)

    @classmethod
    def of_files(cls, files: list[str], subjects: Iterable[Subject]) -> Sample:
        """Each file is a class of its own, with the file's name."""
        views = {
            shape: Examples(
                with_channels(read_all(files, shape[:2]), shape[2]), np.arange(len(files))
            )
            for shape in dict.fromkeys(subject.shape for subject in subjects)
        }
        return cls(views, tuple(map(os.path.basename, files)))

    @property
    def largest(self) -> Examples:
        """The view with most detail, in colour if any is."""
        return self.views[max(self.views, key=lambda shape: (shape[2], shape[0] * shape[1]))]

    @property
    def labels(self) -> np.ndarray:
        return self.largest.labels

    @property
    def names(self) -> np.ndarray:
        return self.largest.names

    def __len__(self) -> int:
        return len(self.labels)

    def pixels(self, subject: Subject) -> Images:
        return self.views[subject.shape].images

    def take(self, rows: np.ndarray) -> Sample:
        return replace(self, views={shape: view.take(rows) for shape, view in self.views.items()})

    def draw(self, count: int, seed: int) -> Sample:
        """Up to `count` pictures at random. For one seed, a smaller draw lies in a larger."""
        return self.take(np.sort(np.random.default_rng(seed).permutation(len(self))[:count]))

    def batches(self, pixels: int) -> Iterable[Sample]:
        step = max(pixels // max(height * width for height, width, _ in self.views), 1)
        return map(self.take, np.split(np.arange(len(self)), range(step, len(self), step)))

    def changed(self, change: Callable[[np.ndarray], np.ndarray]) -> Sample:
        """`change` sees each view's images, in memory, and may return others of any size."""
        views = {}
        for (height, width, channels), view in self.views.items():
            pixels = from_array(change(view.images[:]), (height, width))
            views[height, width, channels] = replace(view, images=with_channels(pixels, channels))
        return replace(self, views=views)

    def showing(self, images: np.ndarray) -> Sample:
        """With these images, fitted to each view, in place of its own."""
        return self.changed(lambda _: images)

    def seen_by(self, subject: Subject) -> np.ndarray:
        """Which pictures are among the model's training images, as far as is recorded."""
        if subject.seen is None:
            return np.zeros(len(self), bool)
        return np.isin(fingerprints.of(self.views[subject.shape]), subject.seen)

    def known_to(self, subjects: Iterable[Subject]) -> np.ndarray:
        """Which classes all the models have."""
        return np.all([subject.columns(self.classes) >= 0 for subject in subjects], axis=0)

    def logits(self, subject: Subject) -> np.ndarray:
        return subject.classifier.logits(self.pixels(subject))

    def targets(self, subject: Subject) -> np.ndarray:
        return subject.columns(self.classes)[self.labels]

    def correct(self, subjects: Iterable[Subject]) -> np.ndarray:
        return np.array([self.logits(s).argmax(axis=1) == self.targets(s) for s in subjects])
