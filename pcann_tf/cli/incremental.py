"""`pcann incremental`."""

from typing import Any

from absl import flags

from pcann_tf.cli import shared_flags
from pcann_tf.protocols.command import incremental
from pcann_tf.protocols.settings import IncrementalSettings

OPERANDS = ""


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.from_options(IncrementalSettings, values)
    flags.DEFINE_string("out", None, "A new folder. Default: reports/DATA-incremental/N.", values)


def run(options: dict[str, Any], operands: list[str]) -> None:
    finished = incremental(**options)
    results = finished.results
    print(f"Average accuracy: {results.average_accuracy:.2%}")
    if results.joint_average_accuracy is not None:
        print(f"Joint training: {results.joint_average_accuracy:.2%}")
    print(f"Backward transfer: {100 * results.backward_transfer:+.2f} points")
    print(f"Forgetting: {100 * results.forgetting:.2f} points")
    print(f"Report: {finished.path / 'report.html'}")
