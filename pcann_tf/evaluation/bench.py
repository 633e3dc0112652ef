"""The models, the images and the choices that all the tests share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from pcann_tf import zoo as zoos
from pcann_tf.data import cues
from pcann_tf.errors import NotApplicableError
from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.holdouts import Holdouts, find_holdouts
from pcann_tf.evaluation.request import Request
from pcann_tf.evaluation.results import Evaluation, Row, Table
from pcann_tf.evaluation.samples import Sample
from pcann_tf.evaluation.subjects import Subject, open_subjects

MIN_TRAINING_IMAGES = 20
# Changed images are made and scored this many pixels at a time.
BATCH_PIXELS = 1 << 21


def with_cue(sample: Sample, cue: str, numbers: np.ndarray, classes: int) -> Sample:
    return sample.changed(lambda images: cues.plant(cue, images, numbers, classes))


@dataclass(frozen=True, eq=False)
class Bench:
    subjects: list[Subject]
    data: Any
    holdouts: Holdouts
    request: Request

    @classmethod
    def open(cls, models: Any, data: Any, zoo: zoos.Folder = None, **options: Any) -> Bench:
        """The arguments are those of `pcann_tf.evaluate`."""
        request = Request(**options)
        subjects = open_subjects(models, request, zoo)
        return cls(subjects, data, find_holdouts(subjects, data, request), request)

    @property
    def test(self) -> Sample:
        return self.holdouts.test

    def blank_results(self) -> Evaluation:
        models, holdouts = [subject.facts() for subject in self.subjects], self.holdouts
        return Evaluation(models, holdouts.data_name, self.request.seed, holdouts.notes, {})

    def sampled(self, sample: Sample, kind: str, count: int | None = None) -> tuple[Sample, str]:
        """A seeded draw, and how to say so."""
        seed = self.request.seed
        drawn = sample.draw(count or self.request.samples, seed)
        if len(drawn) == len(sample):
            return drawn, f"all {len(drawn):,} {kind} images"
        return drawn, f"{len(drawn):,} of the {len(sample):,} {kind} images, drawn with seed {seed}"

    def training_images(self, count: int | None = None) -> tuple[Sample, str]:
        if len(self.holdouts.train) < MIN_TRAINING_IMAGES:
            raise NotApplicableError(
                f"It needs {MIN_TRAINING_IMAGES} images that every model is known to have trained "
                f"on, and the data has {len(self.holdouts.train)}."
            )
        return self.sampled(self.holdouts.train, "training", count)

    def table(self, key: str, title: str, method: str, rows: list[Row], **look: Any) -> Table:
        verdict = statistics.verdict([subject.name for subject in self.subjects], rows)
        return Table(key, title, method, verdict, rows, **look)


def as_trained(sample: Sample, subject: Subject) -> Sample:
    """Training images as the model saw them: with its cue, if it had one."""
    if subject.shortcut is None or subject.shortcut not in cues.CUES:
        return sample
    return with_cue(sample, subject.shortcut, sample.targets(subject), len(subject.classes))
