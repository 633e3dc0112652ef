"""`report.html` of an incremental or a few-shot run, and its figure as a file."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from pcann_tf.protocols.results import FewShotResults, IncrementalResults, Results
from pcann_tf.report import charts, pages

MOST_LABELLED_TASKS = 10


def _tasks(axes: Axes, results: IncrementalResults) -> None:
    matrix, count = results.accuracy_matrix, len(results.tasks)
    after = np.arange(1, count + 1)
    for task in range(count):
        label = f"task {task + 1}" if count <= MOST_LABELLED_TASKS else None
        axes.plot(after[task:], [row[task] for row in matrix[task:]], "o-", label=label)
    if results.joint_average_accuracy is not None:
        look = {"color": "grey", "linestyle": "--", "label": "joint training, mean"}
        axes.axhline(results.joint_average_accuracy, **look)  # type: ignore[arg-type]
    axes.set(xlabel="after task", ylabel="test accuracy")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)


def _epochs(axes: Axes, results: FewShotResults) -> None:
    scores = results.validation_accuracy
    axes.plot(np.arange(1, len(scores) + 1), scores, ".-")
    axes.axvline(results.best_epoch, color="grey", linestyle=":")
    axes.set(xlabel="epoch", ylabel="validation accuracy")


DRAWINGS: dict[str, Callable[[Axes, Any], None]] = {"incremental": _tasks, "fewshot": _epochs}


def write_report(results: Results, folder: Path) -> None:
    with charts.style():
        figure = Figure(figsize=(7, 3.2), layout="constrained")
        axes = figure.subplots()
        DRAWINGS[results.kind](axes, results)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1.0))
        figure.savefig(folder / "accuracy.pdf")
        address = pages.address(figure.savefig, "svg")
    page = pages.render(f"{results.kind}.html", results=results, figure=address)
    (folder / "report.html").write_text(page, encoding="utf-8")
