"""`pcann predict`."""

import sys
from typing import Any

from absl import flags

from pcann_tf.cli import shared_flags
from pcann_tf.prediction import predict, write_csv

OPERANDS = "IMAGE_OR_FOLDER..."


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.model(values)
    shared_flags.zoo(values)
    shared_flags.data(values, "Label this data's test images, in place of files and folders.")
    flags.DEFINE_string("out", None, "The CSV file to write. Default: standard output.", values)
    flags.DEFINE_boolean("skip_unreadable", False, "Leave out files that cannot be read.", values)


def run(options: dict[str, Any], operands: list[str]) -> None:
    predictions = predict(inputs=operands or None, **options)
    if options["out"] is None:
        write_csv(predictions, sys.stdout)
    else:
        print(f"Wrote {len(predictions):,} predictions to {options['out']}")
