"""What the protocols find. Reports draw these; docs/formats.md has the JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np

FORMAT_VERSION = 1


@dataclass(frozen=True, kw_only=True)
class Results:
    format_version: int = FORMAT_VERSION
    kind: str
    settings: dict[str, Any]
    seconds: float
    hardware: dict[str, Any]
    libraries: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class IncrementalResults(Results):
    """Row t of `accuracy_matrix` has the test accuracy on tasks 0 to t, after task t."""

    kind: str = "incremental"
    tasks: list[list[str]]
    accuracy_matrix: list[list[float]]
    average_accuracy: float
    backward_transfer: float
    forgetting: float
    epochs: list[int]
    joint_accuracy: list[float] | None
    joint_average_accuracy: float | None


def summarize(matrix: list[list[float]]) -> dict[str, Any]:
    *earlier, last = matrix
    old = range(len(earlier))
    return {
        "average_accuracy": float(np.mean(last)),
        "backward_transfer": float(np.mean([last[k] - matrix[k][k] for k in old])),
        "forgetting": float(np.mean([max(row[k] for row in earlier[k:]) - last[k] for k in old])),
    }


@dataclass(frozen=True)
class EpisodeScore:
    """The mean accuracy of `episodes` episodes, and its 95% interval."""

    ways: int
    shots: int
    queries: int
    episodes: int
    accuracy: float
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class FewShotResults(Results):
    kind: str = "fewshot"
    classes: dict[str, list[str]]
    scores: list[EpisodeScore]
    validation_accuracy: list[float]
    best_epoch: int
