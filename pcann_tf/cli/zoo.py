"""`pcann zoo`."""

from typing import Any

from absl import flags

from pcann_tf import zoo
from pcann_tf.cli import shared_flags
from pcann_tf.publishing import readme

OPERANDS = "[NAME...]"


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.zoo(values)


def _table(folder: str | None) -> str:
    rows = readme.index([zoo.card(name, folder) for name in zoo.names(folder)])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def run(options: dict[str, Any], operands: list[str]) -> None:
    for name in operands:
        print(readme.render(zoo.card(name, options["zoo"])))
    if not operands:
        print(_table(options["zoo"]))
