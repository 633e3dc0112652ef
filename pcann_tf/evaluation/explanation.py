"""Where the models look: their maps on a few images, side by side."""

from collections.abc import Sequence

import numpy as np

from pcann_tf.evaluation import shortcut
from pcann_tf.evaluation.attribution import METHODS, Explainer
from pcann_tf.evaluation.bench import Bench
from pcann_tf.evaluation.results import Findings, Gallery, Picture
from pcann_tf.evaluation.samples import Sample
from pcann_tf.evaluation.subjects import Subject

MAX_BRANCHES = 8


def _questions(subject: Subject, logits: np.ndarray) -> dict[str, np.ndarray]:
    """For the whole model, and for each branch, the class that it favours for each image."""
    questions = {subject.name: logits.argmax(axis=1)}
    for number, leaf in enumerate(subject.leaves[:MAX_BRANCHES] if len(subject.leaves) > 1 else []):
        favoured = np.array(leaf.classes)[logits[:, leaf.classes].argmax(axis=1)]
        questions[f"{subject.name}, branch {number + 1}"] = favoured
    return questions


def galleries(
    subjects: Sequence[Subject], sample: Sample, methods: Sequence[str], source: str
) -> Findings:
    """`source` says which images these are."""
    captions = [sample.classes[label] for label in sample.labels]
    originals = ("image", list(map(Picture, sample.largest.images[:], captions, strict=True)))
    asked = [(Explainer(s), _questions(s, sample.logits(s))) for s in subjects]
    found = []
    for key in methods:
        (draw, title, shows), rows = METHODS[key], [originals]
        for explainer, questions in asked:
            images, classes = sample.pixels(explainer.subject)[:], explainer.subject.classes
            for name, columns in questions.items():
                pictures = [
                    Picture(image, classes[column], draw(explainer, image, column))
                    for image, column in zip(images, columns.tolist(), strict=True)
                ]
                rows.append((name, pictures))
        method = (
            f"{shows}, for the class that each model or branch favours, on {source}. These are "
            "examples, and no test of a difference."
        )
        found.append(Gallery(key, title, method, rows))
    crowded = [subject.name for subject in subjects if len(subject.leaves) > MAX_BRANCHES]
    notes = [f"Only the first {MAX_BRANCHES} branches of {name} are shown." for name in crowded]
    return Findings(galleries=found, notes=notes)


def measure(bench: Bench, methods: Sequence[str] = ("gradcam",)) -> Findings:
    sample, source = bench.sampled(bench.test, "test", bench.request.images)
    for cue, owner in shortcut.cues_of(bench).items():
        sample = shortcut.misleading(sample, cue, owner, bench.request.seed)
        source += f", with another class's {cue}"
    return galleries(bench.subjects, sample, methods, source)
