"""Shape against texture, on the cue-conflict stimuli of Geirhos et al. (2019)."""

import os
import re

import numpy as np
from scipy.special import softmax

from pcann_tf.errors import InputError, NotApplicableError
from pcann_tf.evaluation import statistics
from pcann_tf.evaluation.bench import Bench
from pcann_tf.evaluation.holdouts import read_views
from pcann_tf.evaluation.results import Findings
from pcann_tf.evaluation.samples import Sample
from pcann_tf.evaluation.subjects import Subject
from pcann_tf.settings import Settings

# The ImageNet classes of each category, by WordNet number. These are Geirhos's, but for the
# animals, whose ranges take in every kind.
WORDNET: dict[str, range | tuple[int, ...]] = {
    "airplane": (2690373,),
    "bear": range(2132136, 2134419),
    "bicycle": (2835271, 3792782),
    "bird": (*range(1514668, 1622780), *range(1795545, 1860188), *range(2002556, 2058222)),
    "boat": (2951358, 3344393, 3662601, 4273569, 4612504),
    "bottle": (2823428, 3937543, 3983396, 4557648, 4560804, 4579145, 4591713),
    "car": (2814533, 3100240, 4285008),
    "cat": range(2123045, 2125312),
    "chair": (2791124, 3376595, 4099969, 4429376),
    "clock": (2708093, 3196217, 4548280),
    "dog": range(2085620, 2113979),
    "elephant": (2504013, 2504458),
    "keyboard": (3085013, 4505470),
    "knife": (3041632,),
    "oven": (4111531,),
    "truck": (3345487, 3417042, 3770679, 3796401, 3930630, 3977966, 4461696, 4467665),
}
# What CIFAR calls some of them.
SYNONYMS = {"boat": ["ship"], "car": ["automobile"], "truck": ["pickup truck"]}


def members(subject: Subject, category: str) -> list[int]:
    """The model's logits that belong to a category."""
    named = subject.columns([category, *SYNONYMS.get(category, [])])
    ids = (re.search(r"n(\d{8})", name) for name in subject.classes)
    numbers = WORDNET.get(category, ())
    by_id = [column for column, found in enumerate(ids) if found and int(found[1]) in numbers]
    return sorted({*named[named >= 0].tolist(), *by_id})


def _texture_of(path: str) -> str:
    if match := re.fullmatch(r".+\d-(\D+)\d+\.\w+", os.path.basename(path)):
        return match[1]
    raise InputError(f"{path} is not named like a cue-conflict stimulus, SHAPE1-TEXTURE2.png.")


def _decisions(subject: Subject, sample: Sample, categories: list[str]) -> np.ndarray:
    chances = softmax(sample.logits(subject), axis=1)
    means = [chances[:, members(subject, category)].mean(axis=1) for category in categories]
    return np.array(categories)[np.argmax(means, axis=0)]


def measure(bench: Bench) -> Findings:
    request, subjects = bench.request, bench.subjects
    if not request.cue_conflict:
        raise NotApplicableError("It needs the stimuli; name their folder with --cue_conflict.")
    settings = Settings(os.fspath(request.cue_conflict), skip_unreadable=request.skip_unreadable)
    sample = Sample.pooled(read_views(subjects, settings), "train")
    shared = [name for name in sample.classes if all(members(s, name) for s in subjects)]
    shapes = np.array(sample.classes)[sample.labels]
    textures = np.array([_texture_of(path) for path in sample.names])
    chosen = np.isin(shapes, shared) & np.isin(textures, shared) & (shapes != textures)
    if not chosen.any():
        raise NotApplicableError(
            f"It needs two of the stimuli's categories, and the models have {shared or 'none'}."
        )
    decisions = np.array([_decisions(s, sample.take(chosen), shared) for s in subjects])
    by_shape, by_texture = decisions == shapes[chosen], decisions == textures[chosen]

    def bias(rows: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return by_shape[:, rows].sum(axis=1) / (by_shape | by_texture)[:, rows].sum(axis=1)

    rows = [statistics.of_images("shape", by_shape), statistics.of_images("texture", by_texture)]
    if (by_shape | by_texture).any(axis=1).all():
        rows.append(statistics.of_resamples("shape bias", bias, int(chosen.sum()), request.seed))
    method = (
        f"How often a model names the shape, or the texture, of the {chosen.sum():,} stimuli that "
        f"set two of its categories against each other ({', '.join(shared)}). Shape bias is the "
        "shape's share of those two."
    )
    look = {"y_label": "share of decisions"}
    return Findings([bench.table("cue_conflict", "Shape against texture", method, rows, **look)])
