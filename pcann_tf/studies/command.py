"""`pcann study`: plan the runs, estimate their cost, perform those that are missing, and report."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from datetime import timedelta
from numbers import Integral
from pathlib import Path
from typing import Any

import filelock

from pcann_tf.errors import InputError
from pcann_tf.files import PathLike, require_empty, require_writable, safe_name
from pcann_tf.options import as_list
from pcann_tf.studies import local
from pcann_tf.studies.costs import Estimator
from pcann_tf.studies.plan import Plan, make_plan
from pcann_tf.studies.results import StudyResults
from pcann_tf.studies.runs import Record, Run
from pcann_tf.studies.worker import log_of

STUDIES, RUNS, LOCK = Path("studies"), "runs", ".study-lock"
SECONDS_BETWEEN_REPORTS = 120


@dataclass(frozen=True)
class Study:
    """`path` is the folder with `report.html`. `estimated_seconds` is for the runs then missing."""

    path: Path
    results: StudyResults
    estimated_seconds: float


def _folder(plan: Plan, out: PathLike | None, names: Sequence[str]) -> Path:
    datasets = (Path(run.settings.get("data", "digits")).name for run in plan.runs.values())
    name = safe_name("-".join(names or dict.fromkeys(datasets)))
    folder = (STUDIES / name if out is None else Path(out).expanduser()).absolute()
    if not (folder / LOCK).exists():
        require_empty(folder)
    require_writable(folder)
    for path in {path for run in plan.runs.values() for path in run.paths()}:
        if folder.resolve().is_relative_to(Path(path).resolve()):
            raise InputError(f"{folder} is inside the data, {path}; choose another --out.")
    return folder


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / LOCK).touch()  # it also marks the folder as a study's
    (folder / RUNS).mkdir(exist_ok=True)
    try:
        lock = filelock.FileLock(folder / RUNS / "lock", blocking=False).acquire()
    except filelock.Timeout:
        raise InputError(f"A study is in progress in {folder}, in another process.") from None
    with lock:
        try:
            yield
        except KeyboardInterrupt as interrupt:
            interrupt.add_note("Run the same command again to go on.")
            raise


def _earlier_records(files: Sequence[PathLike], runs: Sequence[Run]) -> dict[str, Record]:
    """An evaluation needs the model, which a results file does not hold."""
    found: dict[str, Record] = {}
    for file in files:
        found |= StudyResults.read(Path(file).expanduser()).records()
    return {run.key: found[run.key] for run in runs if run.key in found and not run.evaluations}


def _span(seconds: float) -> str:
    return str(timedelta(seconds=round(seconds)))


def _follow(
    endings: local.Endings, costs: dict[str, float], say: Callable[[str], None]
) -> Iterator[tuple[Run, str | None]]:
    """Says how each run ended. The time left is corrected by the pace so far."""
    started, spent, left = time.monotonic(), 0.0, dict(costs)
    with closing(endings):
        for run, reason in endings:
            spent += left.pop(run.key) * (reason is None)
            pace = (time.monotonic() - started) / spent if spent else 1
            count = f"{len(costs) - len(left)}/{len(costs)}"
            ending = f"failed: {reason}" if reason else f"{_span(pace * sum(left.values()))} left"
            say(f"{count}  {run.title}  {ending}")
            yield run, reason


def study(
    preset: str | Sequence[str] | None = None,
    config: PathLike | None = None,
    out: PathLike | None = None,
    *,
    data_root: PathLike | None = None,
    only: str | None = None,
    earlier: PathLike | Sequence[PathLike] | None = None,
    jobs: int = 1,
    ray_address: str | None = None,
    estimate: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Study:
    """Perform a grid of runs, and compare them. A run that fails is recorded, and the rest go on.

    Args:
        preset: names from `pcann_tf.studies.plan.PRESETS`.
        config: a TOML file of tables.
        out: a new folder, or a study's, whose finished runs are kept. The default is studies/NAME.
        data_root: the folder in which the data sets are looked for.
        only: a regular expression; rows are kept whose `TITLE: LABEL` it is found in.
        earlier: the `results.json` of other studies, whose finished runs are not repeated.
        jobs: how many runs share a machine.
        ray_address: a Ray cluster to perform the runs on.
        estimate: only check the study, and estimate its time.
        settings: those of the command, each with one value or a list; and `command`, `columns`,
            `rows`, `metrics`, `evaluate` and `title`, as in a config file.
    """

    def say(text: str) -> None:
        if not quiet:
            print(text, file=sys.stderr, flush=True)

    if not isinstance(jobs, Integral) or jobs < 1:
        raise InputError(f"jobs must be a whole number from 1 up; got {jobs!r}.")
    perform = local.perform
    if ray_address:
        from pcann_tf.studies import cluster

        perform = cluster.performer(ray_address)
    plan = make_plan(preset, config, data_root, only, **settings)
    folder = _folder(plan, out, [*as_list(preset), *([Path(config).stem] if config else [])])
    home, estimator = folder / RUNS, Estimator()
    absent = [run for run in plan.in_order() if not run.is_finished(home)]
    known = _earlier_records(as_list(earlier), absent)
    missing = [run for run in absent if run.key not in known]
    costs = {run.key: estimator.seconds(run) for run in missing}
    done = f"{len(plan.runs)} runs, of which {len(plan.runs) - len(missing)} are done."
    rest = f" The rest take roughly {_span(sum(costs.values()))} on this machine."
    say(done + rest * bool(missing))

    from pcann_tf.report.study import write_report
    from pcann_tf.studies.summary import Summarizer

    summarizer, failures = Summarizer(plan, home, known), dict[str, str]()
    if not estimate:
        with _owning(folder), closing(_follow(perform(missing, home, jobs), costs, say)) as endings:
            try:
                reported = time.monotonic()
                for run, reason in endings:
                    if reason:
                        with log_of(run, home).open("a", encoding="utf-8") as log:
                            print(reason, file=log)
                        failures[run.key] = reason
                    if time.monotonic() - reported > SECONDS_BETWEEN_REPORTS:
                        write_report(summarizer.results(failures), folder)
                        reported = time.monotonic()
            finally:
                endings.close()
                write_report(summarizer.results(failures), folder)
    return Study(folder, summarizer.results(failures), sum(costs.values()))
