"""`pcann fewshot`."""

from typing import Any

from absl import flags

from pcann_tf.cli import shared_flags
from pcann_tf.protocols.command import fewshot
from pcann_tf.protocols.settings import FewShotSettings

OPERANDS = ""


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.from_options(FewShotSettings, values)
    flags.DEFINE_string("out", None, "A new folder. Default: reports/DATA-fewshot/N.", values)


def run(options: dict[str, Any], operands: list[str]) -> None:
    finished = fewshot(**options)
    for score in finished.results.scores:
        print(
            f"{score.ways}-way {score.shots}-shot: {score.accuracy:.2%} "
            f"(95% interval: {score.low:.2%} to {score.high:.2%})"
        )
    print(f"Report: {finished.path / 'report.html'}")
