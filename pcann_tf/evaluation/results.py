"""What a test finds. Reports draw these and compute nothing; docs/formats.md has the JSON."""

from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Score:
    """A value from 0 to 1, its 95% interval, and the number of images or draws behind it."""

    value: float
    low: float
    high: float
    count: int


@dataclass(frozen=True)
class Difference:
    """A model's value less the first model's, and the p-value of their being equal."""

    value: float
    p_value: float


@dataclass(frozen=True)
class Row:
    """One condition, with a score for each model and a difference for each but the first.

    In a chart of lines, it is the point at `x` in the panel of that name.
    """

    label: str
    scores: list[Score | None]
    differences: list[Difference] = field(default_factory=list)
    panel: str = ""
    x: float | None = None


@dataclass(frozen=True)
class Table:
    """`method` says what was measured, and `verdict` whether the models differ beyond the noise.

    `chart` is "bars", "lines", "reliability" or None.
    """

    key: str
    title: str
    method: str
    verdict: str
    rows: list[Row]
    chart: str | None = "bars"
    x_label: str = ""
    y_label: str = "accuracy"


@dataclass(frozen=True, eq=False)
class Picture:
    """Grey or RGB bytes, perhaps with a map from 0 to 1 to lay over them."""

    pixels: np.ndarray
    caption: str = ""
    heat: np.ndarray | None = None


@dataclass(frozen=True)
class Gallery:
    key: str
    title: str
    method: str
    rows: list[tuple[str, list[Picture]]]


@dataclass(frozen=True)
class Findings:
    tables: list[Table] = field(default_factory=list)
    galleries: list[Gallery] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: Findings) -> Findings:
        return Findings(
            self.tables + other.tables, self.galleries + other.galleries, self.notes + other.notes
        )

    def table(self, key: str) -> Table:
        return {table.key: table for table in self.tables}[key]


@dataclass(frozen=True)
class Outcome:
    """`status` is "done", "skipped" or "failed"; `reason` says why, for the last two."""

    status: str
    findings: Findings = field(default_factory=Findings)
    reason: str | None = None
    seconds: float = 0.0


@dataclass(frozen=True)
class ModelFacts:
    """`tree` holds a list of class names for each leaf, nested as the branches fork."""

    name: str
    params: int
    multiply_adds: int
    input_shape: list[int]
    tree: list[Any] | None


@dataclass(frozen=True)
class Evaluation:
    models: list[ModelFacts]
    data: str
    seed: int
    notes: list[str]
    tests: dict[str, Outcome]

    def as_json(self) -> dict[str, Any]:
        tests = {
            name: {
                "status": outcome.status,
                "reason": outcome.reason,
                "seconds": outcome.seconds,
                "notes": outcome.findings.notes,
                "tables": {table.key: asdict(table) for table in outcome.findings.tables},
            }
            for name, outcome in self.tests.items()
        }
        return {
            "format_version": FORMAT_VERSION,
            "kind": "evaluation",
            "models": [asdict(model) for model in self.models],
            "data": self.data,
            "seed": self.seed,
            "notes": self.notes,
            "tests": tests,
        }
