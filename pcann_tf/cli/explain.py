"""`pcann explain`."""

from typing import Any

from absl import flags

from pcann_tf.cli import shared_flags
from pcann_tf.cli.evaluate import conclude
from pcann_tf.evaluation.command import METHODS, explain
from pcann_tf.evaluation.request import Choices

OPERANDS = "IMAGE_OR_FOLDER..."


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.models_and_report(values)
    text = "Explain some of this data's test images, in place of files and folders."
    flags.DEFINE_string("data", None, text, values)
    flags.DEFINE_string("methods", None, f"Any of {', '.join(METHODS)}. Default: all.", values)
    shared_flags.from_options(Choices, values)


def run(options: dict[str, Any], operands: list[str]) -> None:
    report = explain(inputs=operands or None, **options)
    for note in report.results.notes:
        print(note)
    conclude(report, ("failed", "skipped") if options["methods"] else ("failed",))
