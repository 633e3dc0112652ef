"""`pcann evaluate`."""

from typing import Any

from absl import flags

from pcann_tf.cli import shared_flags
from pcann_tf.errors import InputError
from pcann_tf.evaluation.command import TESTS, Report, evaluate
from pcann_tf.evaluation.request import Request
from pcann_tf.evaluation.results import Evaluation

OPERANDS = ""
MOST_ROWS = 6


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.models_and_report(values)
    flags.DEFINE_string("data", "digits", "The data, as for training.", values)
    text = f"Any of {', '.join(TESTS)}. Default: all that the data allows."
    flags.DEFINE_string("tests", None, text, values)
    shared_flags.from_options(Request, values)


def _show(results: Evaluation, name: str) -> None:
    if len(results.tests) == 1:
        print(*results.notes, f"Columns: {', '.join(m.name for m in results.models)}", sep="\n")
    outcome = results.tests[name]
    lines = [f"{name}: {outcome.status}" + (f". {outcome.reason}" if outcome.reason else "")]
    for table in outcome.findings.tables[:1]:
        rows = [row for row in table.rows if len(table.rows) <= MOST_ROWS or not row.panel]
        for row in rows:
            cells = (f"{score.value:8.1%}" if score else " " * 8 for score in row.scores)
            lines.append(f"  {row.label:<26}{''.join(cells)}")
        lines += [f"  {table.verdict}"] if len(table.rows[0].scores) > 1 else []
    print("\n".join(lines), flush=True)


def conclude(report: Report, statuses: tuple[str, ...]) -> None:
    """Say where the report is, and fail if any test has one of the statuses."""
    print(f"Report: {report.path / 'report.html'}")
    outcomes = report.results.tests.items()
    if bad := [f"{name}: {item.reason}" for name, item in outcomes if item.status in statuses]:
        raise InputError(f"Not everything was done. {' '.join(bad)}")


def run(options: dict[str, Any], operands: list[str]) -> None:
    report = evaluate(on_outcome=_show, **options)
    conclude(report, ("failed", "skipped") if options["tests"] else ("failed",))
