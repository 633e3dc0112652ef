"""`pcann incremental` and `pcann fewshot`: check the request, read the data, run and report."""

import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from pcann_tf.data import loading
from pcann_tf.data.dataset import Dataset
from pcann_tf.errors import InputError
from pcann_tf.files import (
    REPORTS,
    PathLike,
    flush_to_disk,
    require_writable,
    safe_name,
    scratch_folder,
    to_json,
)
from pcann_tf.protocols import class_splits
from pcann_tf.protocols.episodes import Pool
from pcann_tf.protocols.results import FewShotResults, IncrementalResults, Results
from pcann_tf.protocols.settings import FewShotSettings, IncrementalSettings
from pcann_tf.runtime import start_tensorflow
from pcann_tf.training import workplace

VALIDATION_SHARE = 0.1
USUAL_WAYS = (5, 10, 20, 30)
OMNIGLOT_SIDE = 28


@dataclass(frozen=True)
class Finished[Found: Results]:
    """`path` is the folder with `results.json`, `report.html` and `model.keras`."""

    path: Path
    results: Found


class _Job:
    """Made first, so that a bad `out` is refused before the data is read."""

    def __init__(self, kind: str, out: PathLike | None, quiet: bool) -> None:
        self.kind, self.quiet, self.started = kind, quiet, time.monotonic()
        self.target = workplace.free_target(out)
        require_writable(self.target.parent if self.target else REPORTS)

    def run(
        self, settings: Any, dataset: Dataset, split: Any, make: Callable[[Any], Any]
    ) -> Finished[Any]:
        """`make` gives the protocol's run, once TensorFlow has started."""
        target = self.target
        home = target.parent if target else REPORTS / safe_name(f"{dataset.name}-{self.kind}")
        identity = [self.kind, target and target.name, asdict(settings), split]
        with workplace.unfinished(home, identity, dataset) as work:
            start_tensorflow()
            from pcann_tf.protocols.context import RunContext
            from pcann_tf.report.protocols import write_report

            results, model = make(RunContext(work, self.started, self.quiet)).run()
            with scratch_folder(work) as finished:
                (finished / "results.json").write_bytes(to_json(asdict(results)))
                model.save(finished / "model.keras")
                write_report(results, finished)
                flush_to_disk(finished)
                return Finished(workplace.place(finished, home, target), results)


def incremental(
    data: Any = IncrementalSettings.data,
    out: PathLike | None = None,
    *,
    classes: Sequence[str] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Finished[IncrementalResults]:
    """Learn the classes a task at a time, and measure what is forgotten.

    Args:
        data, classes, quiet: as for `pcann_tf.train`.
        out: a new or empty folder. The default is reports/DATA-incremental/NEXT_NUMBER.
        options: the fields of `pcann_tf.protocols.settings.IncrementalSettings`.
    """
    description, in_memory = loading.describe(data)
    settings, job = (
        IncrementalSettings(data=description, **options),
        _Job("incremental", out, quiet),
    )
    dataset = loading.read(settings, None, in_memory, classes)
    if not settings.validation and not {"validation", "test"} <= set(dataset.parts):
        settings = replace(settings, validation=VALIDATION_SHARE)
    dataset = loading.prepare(dataset, settings)
    tasks = class_splits.into_tasks(dataset, settings.tasks)
    settings = replace(settings, data=dataset.name)

    def make(context: Any) -> Any:
        from pcann_tf.protocols.incremental import IncrementalRun

        return IncrementalRun(settings, dataset, tasks, context)

    return job.run(settings, dataset, list(map(len, tasks)), make)


def with_usual_size(settings: FewShotSettings, is_omniglot: bool) -> FewShotSettings:
    usual = OMNIGLOT_SIDE if is_omniglot else None
    return replace(settings, image_size=settings.image_size or usual)


def _check_sizes(dataset: Dataset, shots: int, turns: int) -> None:
    counts = np.bincount(dataset.train.labels)
    if small := [name for name, n in zip(dataset.classes, counts, strict=True) if n <= shots]:
        raise InputError(
            f"{shots}-shot episodes need {shots + 1} images a class; see {small[:20]}."
        )
    if turns > 1 and dataset.image_shape[0] != dataset.image_shape[1]:
        raise InputError("Quarter turns need square images; give --image_size.")


def fewshot(
    data: Any = FewShotSettings.data,
    out: PathLike | None = None,
    *,
    classes: Sequence[str] | None = None,
    quiet: bool = False,
    **options: Any,
) -> Finished[FewShotResults]:
    """Train a prototypical network, and score it on classes that it has never seen.

    Args:
        data, classes, quiet: as for `pcann_tf.train`.
        out: a new or empty folder. The default is reports/DATA-fewshot/NEXT_NUMBER.
        options: the fields of `pcann_tf.protocols.settings.FewShotSettings`.
    """
    description, in_memory = loading.describe(data)
    settings, job = FewShotSettings(data=description, **options), _Job("fewshot", out, quiet)
    is_omniglot = in_memory is None and loading.is_omniglot(description)
    settings = with_usual_size(settings, is_omniglot)
    dataset, homes = loading.read_classes(settings.data_settings, in_memory, classes)
    homes = class_splits.omniglot_parts(dataset.classes) if is_omniglot else homes
    turns = (
        4 if settings.rotations == "yes" or (settings.rotations == "auto" and is_omniglot) else 1
    )
    _check_sizes(dataset, settings.shots, turns)
    least = max(-(-max(settings.way_counts, default=0) // turns), 2)
    parts = class_splits.into_parts(dataset.classes, homes, least, settings.seed)
    available = turns * len(parts["test"])
    ways = settings.way_counts or [n for n in USUAL_WAYS if n <= available] or [available]
    if max(ways) > available:
        raise InputError(
            f"{dataset.name} has {available} test classes, too few for {max(ways)} ways."
        )
    chosen: Any = {"data": dataset.name, "ways": ways, "rotations": "yes" if turns > 1 else "no"}
    settings = replace(settings, **chosen)
    names = {part: [dataset.classes[n] for n in numbers] for part, numbers in parts.items()}

    def make(context: Any) -> Any:
        from pcann_tf.protocols.fewshot import FewShotRun

        pools = {part: Pool.of(dataset.train, numbers, turns) for part, numbers in parts.items()}
        return FewShotRun(settings, pools, names, is_omniglot, context)

    return job.run(settings, dataset, names, make)
