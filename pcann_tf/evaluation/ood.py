"""Out-of-distribution accuracy: on other data sets and domains, or else under corruptions."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from pcann_tf.data import loading
from pcann_tf.data.listing import ALL_DOMAINS, NO_DOMAINS, choose_domains
from pcann_tf.errors import InputError
from pcann_tf.evaluation import corruptions, statistics
from pcann_tf.evaluation.bench import Bench
from pcann_tf.evaluation.holdouts import read_views
from pcann_tf.evaluation.results import Findings
from pcann_tf.evaluation.samples import Sample
from pcann_tf.options import as_list
from pcann_tf.settings import Settings


def _domains(data: str, asked: str | None) -> Sequence[str | None]:
    if asked != NO_DOMAINS and (available := loading.domains_of(data)):
        return choose_domains(asked or ALL_DOMAINS, available)
    return asked.split(",") if asked else [None]


def _other_sets(bench: Bench) -> Iterator[tuple[str, Sample]]:
    """Each domain by itself, less the images that are in the main data or were trained on."""
    request = bench.request
    own = set(map(os.path.realpath, filter(os.path.isfile, bench.holdouts.names)))
    for data in map(os.fspath, as_list(request.ood_data)):
        for domain in _domains(data, request.ood_domain):
            settings = Settings(data=data, domain=domain, skip_unreadable=request.skip_unreadable)
            views = read_views(bench.subjects, settings, only_to_score=True)
            sample = Sample.pooled(views, "train")
            is_new = np.array([os.path.realpath(name) not in own for name in sample.names])
            is_new &= ~np.any([sample.seen_by(subject) for subject in bench.subjects], axis=0)
            name = next(iter(views.values())).name
            yield name if domain in (None, NO_DOMAINS) else str(domain), sample.take(is_new)


def _correct(bench: Bench, sample: Sample, is_shared: np.ndarray) -> np.ndarray:
    """Whether each image is right among all of a model's classes, and among the shared ones."""
    outcomes = []
    for subject in bench.subjects:
        logits, shared = sample.logits(subject), subject.columns(sample.classes)[is_shared]
        answers = np.array([logits.argmax(axis=1), shared[logits[:, shared].argmax(axis=1)]])
        outcomes.append(answers == sample.targets(subject))
    return np.stack(outcomes, axis=1)


def measure(bench: Bench) -> Findings:
    if not bench.request.ood_data:
        return corruptions.measure(bench)
    rows, restricted, notes = [], [], []
    for name, sample in _other_sets(bench):
        is_shared = sample.known_to(bench.subjects)
        scored = sample.take(is_shared[sample.labels])
        if not len(scored):
            why = "it is the main data" if not len(sample) else "it shares no class with the models"
            notes.append(f"{name} is left out: {why}.")
            continue
        notes.append(
            f"{name}: {len(scored):,} images, of the {is_shared.sum()} of its {len(is_shared)} "
            "classes that every model has."
        )
        among_all, among_shared = _correct(bench, scored, is_shared)
        rows.append(statistics.of_images(name, among_all))
        if any(is_shared.sum() < len(subject.classes) for subject in bench.subjects):
            restricted.append(statistics.of_images(name, among_shared))
    if not rows:
        raise InputError(f"ood_data has nothing to score. {' '.join(notes)}")
    own = statistics.of_images("own test set", bench.test.correct(bench.subjects))
    method = "Top-1 accuracy on the classes that match by name or WordNet id, choosing among "
    tables = [bench.table("ood", "Out of distribution", method + "all logits.", [own, *rows])]
    if restricted:
        title = "Out of distribution: shared classes only"
        tables.append(bench.table("ood_shared", title, method + "those alone.", restricted))
    return Findings(tables, notes=notes)
