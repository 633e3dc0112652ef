"""`pcann publish`."""

from typing import Any

from absl import flags

from pcann_tf.cli import shared_flags
from pcann_tf.publishing.publish import publish

OPERANDS = ""


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.model(values)
    shared_flags.zoo(values)
    flags.DEFINE_string("name", None, "The entry's name. Default: the model's own.", values)
    flags.DEFINE_integer("version", None, "A free version. Default: the next.", flag_values=values)
    flags.DEFINE_string("data", None, "The training data, to measure the accuracy again.", values)
    flags.DEFINE_string("notes", None, "A paragraph for the card: credit, terms, limits.", values)


def run(options: dict[str, Any], operands: list[str]) -> None:
    print(f"Published {publish(**options)}")
