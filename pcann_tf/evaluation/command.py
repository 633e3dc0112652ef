"""`pcann evaluate` and `pcann explain`: check the request, run the tests, and write the report."""

import importlib
import logging
import os
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from pcann_tf import zoo as zoos
from pcann_tf.data import images, loading
from pcann_tf.errors import InputError, NotApplicableError, first_line, require_choice
from pcann_tf.evaluation.request import Request
from pcann_tf.evaluation.results import Evaluation, Findings, Outcome
from pcann_tf.files import (
    REPORTS,
    PathLike,
    claim_next_version,
    require_empty,
    require_writable,
    safe_name,
)
from pcann_tf.options import as_list
from pcann_tf.runtime import start_tensorflow

# Name -> its module in this package.
TESTS = {
    "accuracy": "accuracy",
    "ood": "ood",
    "texture": "texture",
    "cue_conflict": "cue_conflict",
    "shortcut": "shortcut",
    "explain": "explanation",
    "flatness": "flatness",
    "compression": "compression",
}
METHODS = ("gradcam", "occlusion", "integrated_gradients")

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Report:
    """`path` is the folder with `report.html` and `results.json`."""

    path: Path
    results: Evaluation


def _chosen(what: str, value: Any, choices: Sequence[str]) -> list[str]:
    names = [name.strip() for name in value.split(",")] if isinstance(value, str) else value
    for name in names or []:
        require_choice(what, name, choices)
    return list(dict.fromkeys(names or choices))


def _check_early(models: Any, out: PathLike | None, zoo: zoos.Folder, *data: Any) -> None:
    """All that can be refused without TensorFlow."""
    if out is not None:
        require_empty(Path(out).expanduser())
    require_writable(REPORTS if out is None else Path(out).expanduser())
    for model in as_list(models):
        if isinstance(model, str | os.PathLike) and not Path(model).expanduser().is_file():
            zoos.find(model, zoo)
    for item in data:
        loading.settings_for(None, item)


def _attempt(measure: Callable[[], Findings]) -> Outcome:
    started = time.monotonic()
    try:
        outcome = Outcome("done", measure())
    except NotApplicableError as error:
        outcome = Outcome("skipped", reason=str(error))
    except InputError as error:
        outcome = Outcome("failed", reason=str(error))
    except Exception as error:  # whatever it is, the other tests' results must not be lost
        log.debug("A test failed.", exc_info=True)
        outcome = Outcome("failed", reason=f"{type(error).__name__}: {first_line(error)}")
    return replace(outcome, seconds=round(time.monotonic() - started, 1))


def _run(
    results: Evaluation,
    tests: dict[str, Callable[[], Findings]],
    out: PathLike | None,
    on_outcome: Callable[[Evaluation, str], None] | None = None,
) -> Report:
    from pcann_tf.report.evaluation import ReportWriter

    folder = (
        Path(out).expanduser() if out else claim_next_version(REPORTS / safe_name(results.data))
    )
    writer = ReportWriter(folder)
    for name, measure in tests.items():
        results.tests[name] = _attempt(measure)
        writer.write(results)  # after each test, so that an interruption loses only one
        if on_outcome:
            on_outcome(results, name)
    return Report(folder, results)


def evaluate(
    model: Any,
    data: Any = "digits",
    tests: str | Sequence[str] | None = None,
    out: PathLike | None = None,
    *,
    zoo: zoos.Folder = None,
    on_outcome: Callable[[Evaluation, str], None] | None = None,
    **options: Any,
) -> Report:
    """Compare models, and write a report. A test that fails is recorded, and the others go on.

    Args:
        model: one or several zoo names, paths or Keras models. The rest are compared to the first.
        data: as for training.
        tests: names from `TESTS`. The default is all that the models and the data allow.
        out: a new or empty folder. The default is reports/DATA/NEXT_NUMBER.
        on_outcome: called as each test ends, with the results so far and its name.
        options: the fields of `pcann_tf.evaluation.request.Request`.
    """
    names, request = _chosen("tests", tests, list(TESTS)), Request(**options)
    if "texture" in names and request.cue_conflict:
        names = list(dict.fromkeys([*names, "cue_conflict"]))
    _check_early(model, out, zoo, data, *as_list(request.ood_data))
    start_tensorflow()
    from pcann_tf.evaluation.bench import Bench

    bench = Bench.open(model, data, zoo, **options)

    def test(name: str) -> Callable[[], Findings]:
        return lambda: importlib.import_module(f"{__package__}.{TESTS[name]}").measure(bench)

    return _run(bench.blank_results(), {name: test(name) for name in names}, out, on_outcome)


def explain(
    model: Any,
    inputs: PathLike | Sequence[PathLike] | None = None,
    out: PathLike | None = None,
    *,
    data: Any = None,
    methods: str | Sequence[str] | None = None,
    zoo: zoos.Folder = None,
    **options: Any,
) -> Report:
    """Draw where models look, for each whole model and each branch.

    Args:
        model, out: as for `evaluate`.
        inputs: image files or folders. Of more than `images`, that many are drawn at random.
        data: its test images take the place of `inputs`.
        methods: names from `METHODS`. The default is all.
        options: the fields of `pcann_tf.evaluation.request.Choices`.
    """
    names, request = _chosen("methods", methods, METHODS), Request(**options)
    if (inputs is None) == (data is None):
        raise InputError("Give either files and folders or --data.")
    files = [] if inputs is None else images.named_files(inputs)
    _check_early(model, out, zoo, *([] if files else [data]))
    start_tensorflow()
    from pcann_tf.evaluation import explanation
    from pcann_tf.evaluation.bench import Bench
    from pcann_tf.evaluation.samples import Sample
    from pcann_tf.evaluation.subjects import open_subjects

    if not files:
        bench = Bench.open(model, data, zoo, **options)
        tests = {name: partial(explanation.measure, bench, [name]) for name in names}
        return _run(bench.blank_results(), dict(tests), out)
    subjects = open_subjects(model, request, zoo)
    rows = np.sort(np.random.default_rng(request.seed).permutation(len(files))[: request.images])
    sample = Sample.of_files([files[row] for row in rows], subjects)
    source = f"{len(rows)} of the {len(files):,} given images"
    tests = {
        name: partial(explanation.galleries, subjects, sample, [name], source) for name in names
    }
    notes = [f"These are {source}; --images draws more."] * (len(rows) < len(files))
    facts = [subject.facts() for subject in subjects]
    results = Evaluation(facts, "images", request.seed, notes, {})
    return _run(results, dict(tests), out)
