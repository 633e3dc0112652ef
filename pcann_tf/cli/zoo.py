"""`pcann zoo`."""

from typing import Any

from absl import flags

from pcann_tf import zoo
from pcann_tf.cli import shared_flags
from pcann_tf.publishing import readme
from pcann_tf.publishing.card import Card

OPERANDS = "[NAME...]"


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.zoo(values)


def _table(folder: str | None) -> str:
    rows: list[tuple[str, ...]] = [
        ("name", "version", "accuracy", "classes", "groups", "input", "weights")
    ]
    for name in zoo.names(folder):
        card = zoo.card(name, folder)
        cells = ["-"] * 4
        if isinstance(card, Card):
            accuracy, shape = f"{card.metrics['accuracy']:.2%}", map(str, card.input_shape)
            cells = [accuracy, str(len(card.classes)), str(len(card.groups)), "x".join(shape)]
        rows.append((name, str(card.version), *cells, f"{card.params:,}"))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def run(options: dict[str, Any], operands: list[str]) -> None:
    for name in operands:
        print(readme.render(zoo.card(name, options["zoo"])))
    if not operands:
        print(_table(options["zoo"]))
