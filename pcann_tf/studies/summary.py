"""From the folders of finished runs to means, deviations and paired differences."""

import fnmatch
import itertools
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats

from pcann_tf.evaluation.statistics import holm
from pcann_tf.studies.grids import Grid, GridRow
from pcann_tf.studies.plan import Plan, Slot
from pcann_tf.studies.results import Cell, Gap, Row, StudyResults, Table
from pcann_tf.studies.runs import Record, read_evaluation, read_record, without_folders

USUAL_METRICS = {
    "train": ["accuracy", "balanced_accuracy"],
    "incremental": ["average_accuracy", "forgetting"],
    "fewshot": ["*-way"],
}
# A paper's figure is shown beside runs whose number of training images is this close to its own.
IMAGE_TOLERANCE = 0.02

Metrics = Mapping[str, float]


def paired_gap(values: Sequence[float | None], first: Sequence[float | None]) -> Gap | None:
    pairs = np.array([pair for pair in zip(values, first, strict=True) if None not in pair])
    if not len(pairs):
        return None
    differences = pairs[:, 0] - pairs[:, 1]
    gap = Gap(float(differences.mean()), len(pairs))
    if np.ptp(differences) < 1e-12:
        return gap
    test = stats.ttest_rel(*pairs.T)
    low, high = map(float, test.confidence_interval())
    return replace(gap, low=low, high=high, p_value=float(test.pvalue))


def _judged(rows: list[Row]) -> list[Row]:
    """Holm's correction, over all the table's differences."""
    gaps = [c.gap for row in rows for c in row.cells if c.gap and c.gap.p_value is not None]
    real = list(itertools.compress(gaps, holm([gap.p_value or 0.0 for gap in gaps])))

    def judged(cell: Cell) -> Cell:
        if cell.gap is None or cell.gap not in real:
            return cell
        return replace(cell, gap=replace(cell.gap, is_beyond_noise=True))

    return [replace(row, cells=list(map(judged, row.cells))) for row in rows]


def _verdict(first: str, rows: list[Row]) -> str:
    gaps = [cell.gap for row in rows for cell in row.cells if cell.gap]
    if not gaps:
        return ""
    if all(gap.pairs < 2 for gap in gaps):
        return "With one seed, no difference can be told from noise."
    if count := sum(gap.is_beyond_noise for gap in gaps):
        return f"A * marks a difference from {first} beyond the noise: {count} of {len(gaps)}."
    return f"No difference from {first} exceeds the noise."


def _metric_names(grid: Grid, found: list[Metrics]) -> tuple[list[str], list[str]]:
    """The metrics to show, and notes on any that were asked for in vain."""
    known = list(dict.fromkeys(name for metrics in found for name in metrics))
    usual = ["*: *"] if grid.evaluation is not None else USUAL_METRICS[grid.command]
    # A study that sets images aside is for tuning, and must not tempt with test scores.
    is_tuning = grid.command == "train" and any(
        cell[0].get("validation") for row in grid.rows for cell in row.cells
    )
    patterns = grid.metrics or (["validation_accuracy"] if is_tuning else usual)
    matches = {pattern: fnmatch.filter(known, pattern) for pattern in patterns}
    missing = [pattern for pattern in grid.metrics if known and not matches[pattern]]
    notes = [f"No run has {', '.join(missing)}; they have {', '.join(known)}."] if missing else []
    names = list(dict.fromkeys(name for items in matches.values() for name in items))
    return names or patterns[:1], notes


class Summarizer:
    """Reads each finished folder once. `earlier` has the runs that were finished elsewhere."""

    def __init__(self, plan: Plan, home: Path, earlier: Mapping[str, Record] | None = None) -> None:
        self.plan, self.home, self.earlier = plan, home, earlier or {}
        self._records = dict(self.earlier)
        self._evaluations: dict[str, Metrics] = {}

    def _refresh(self) -> None:
        for key, run in self.plan.runs.items():
            if key not in self._records and (self.home / key).exists():
                self._records[key] = read_record(run, self.home)
            for name in run.evaluations.keys() - self._evaluations.keys():
                if (self.home / name).exists():
                    self._evaluations[name] = read_evaluation(self.home / name)

    def _metrics(self, slot: Slot) -> Metrics:
        own = self._records[slot.run].metrics if slot.run in self._records else {}
        return {**own, **self._evaluations.get(slot.evaluation or "", {})}

    def _images(self, cells: list[list[Slot]]) -> int | None:
        records = (self._records.get(slot.run) for cell in cells for slot in cell)
        counts = {record.images for record in records if record}
        return counts.pop() if len(counts) == 1 else None

    def _cells(self, cells: list[list[Slot]], metric: str, published: list[Any]) -> list[Cell]:
        columns, found = (
            [[self._metrics(s).get(metric) for s in cell] for cell in cells],
            list[Cell](),
        )
        for slots, values, figure in zip(cells, columns, published, strict=True):
            known = [value for value in values if value is not None]
            mean = float(np.mean(known)) if known else None
            deviation = float(np.std(known, ddof=1)) if len(known) > 1 else None
            gap = paired_gap(values, columns[0]) if found else None
            share = None if figure is None else figure / 100
            found.append(Cell([slot.run for slot in slots], values, mean, deviation, gap, share))
        return found

    def _rows(self, grid: Grid, row: GridRow, cells: Any, names: list[str]) -> tuple[Any, Any]:
        """A row for each metric, and notes."""
        images, theirs = self._images(cells), row.published_images
        is_unlike = bool(images and theirs and abs(images / theirs - 1) > IMAGE_TOLERANCE)
        note = (
            f"{row.label}: the published figures are left out; they are for {theirs or 0:,} images."
        )
        rows = []
        for number, name in enumerate(names):
            figures = {} if number or is_unlike or name.startswith("validation") else row.published
            published = [figures.get(column) for column in grid.columns]
            rows.append(Row(row.label, name, images, self._cells(cells, name, published)))
        filled = [item for item in rows if any(cell.mean is not None for cell in item.cells)]
        return filled or rows[:1], [note] * is_unlike

    def _table(self, grid: Grid, slots: list[list[list[Slot]]]) -> Table:
        found = [self._metrics(slot) for cells in slots for cell in cells for slot in cell]
        (names, notes), rows = _metric_names(grid, found), list[Row]()
        for row, cells in zip(grid.rows, slots, strict=True):
            own_rows, own_notes = self._rows(grid, row, cells, names)
            rows, notes = rows + own_rows, notes + own_notes
        rows = _judged(rows)
        verdict = _verdict(grid.columns[0], rows)
        return Table(grid.title, grid.columns, grid.seeds, rows, verdict, notes)

    def results(self, failures: Mapping[str, str]) -> StudyResults:
        self._refresh()
        runs, machines = {}, list[dict[str, Any]]()
        for key, run in self.plan.runs.items():
            is_done = key in self.earlier or run.is_finished(self.home)
            facts: dict[str, Any] = {
                "command": run.command,
                "settings": without_folders(run.settings),
                "evaluations": list(map(without_folders, run.evaluations.values())),
                "status": "done" if is_done else "failed" if key in failures else "waiting",
                "reason": failures.get(key),
            }
            if key in self._records:
                facts |= asdict(self._records[key])
                machine = {name: facts.pop(name) for name in ("hardware", "libraries")}
                machines += [machine] * (machine not in machines)
                facts["machine"] = machines.index(machine)
            runs[key] = facts
        tables = list(map(self._table, self.plan.grids, self.plan.slots, strict=True))
        return StudyResults(title=self.plan.title, tables=tables, runs=runs, machines=machines)
