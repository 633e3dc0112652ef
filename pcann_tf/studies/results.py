"""What a study finds. Reports draw these and compute nothing; docs/formats.md has the JSON."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pcann_tf.errors import InputError
from pcann_tf.studies.runs import Record

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Gap:
    """The mean difference from the first column, seed by seed, and its 95% interval.

    There is no interval where `pairs` is 1, or the differences do not vary.
    """

    value: float
    pairs: int
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    is_beyond_noise: bool = False


@dataclass(frozen=True)
class Cell:
    """`runs` and `values` have an entry for each seed; an unfinished run's value is None."""

    runs: list[str]
    values: list[float | None]
    mean: float | None
    deviation: float | None
    gap: Gap | None
    published: float | None


@dataclass(frozen=True)
class Row:
    """`images` counts the training images, where all the row's runs agree on that."""

    label: str
    metric: str
    images: int | None
    cells: list[Cell]


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    seeds: list[int]
    rows: list[Row]
    verdict: str
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class StudyResults:
    """`runs` maps a run's key to its command, settings and status, and to what it found."""

    format_version: int = FORMAT_VERSION
    kind: str = "study"
    title: str
    tables: list[Table]
    runs: dict[str, dict[str, Any]]
    machines: list[dict[str, Any]]

    def with_status(self, status: str) -> dict[str, dict[str, Any]]:
        return {key: run for key, run in self.runs.items() if run["status"] == status}

    def records(self) -> dict[str, Record]:
        """What each finished run found."""
        names = ("metrics", "seconds", "images", "params")
        return {
            key: Record(**{name: run[name] for name in names}, **self.machines[run["machine"]])
            for key, run in self.with_status("done").items()
        }

    @classmethod
    def read(cls, path: Path) -> StudyResults:
        try:
            found = json.loads(path.read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"{path} cannot be read as a results.json: {error}") from error
        is_study = isinstance(found, dict) and found.get("kind") == cls.kind
        if not is_study or found["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} is not a study's, or is from a newer release of pcann_tf.")

        def row(item: Any) -> Row:
            cells = [Cell(**c | {"gap": c["gap"] and Gap(**c["gap"])}) for c in item["cells"]]
            return Row(**item | {"cells": cells})

        tables = [Table(**t | {"rows": list(map(row, t["rows"]))}) for t in found["tables"]]
        return cls(**found | {"tables": tables})
