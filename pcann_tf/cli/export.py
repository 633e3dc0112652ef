"""`pcann export`."""

from typing import Any

from absl import flags

from pcann_tf.cli import shared_flags
from pcann_tf.publishing.export import CONFIG_FILE, FORMATS, export

OPERANDS = ""


def define_flags(values: flags.FlagValues) -> None:
    shared_flags.model(values)
    shared_flags.zoo(values)
    flags.DEFINE_string("format", FORMATS[0], f"One of {', '.join(FORMATS)}.", values)
    text = "The folder of versions, or the LiteRT file. Default: in saved_models."
    flags.DEFINE_string("out", None, text, values)
    flags.DEFINE_boolean("int8", False, "Quantize the LiteRT file, calibrating on --data.", values)
    shared_flags.data(values, "Images to calibrate and score the LiteRT file on.")


def run(options: dict[str, Any], operands: list[str]) -> None:
    result = export(**options)
    print(f"Exported {result.path}")
    if options["format"] == "serving":
        print(f"Server configuration: {result.path.parent / CONFIG_FILE}")
    elif options["data"] is not None:
        after, before = (result.card.metrics[key] for key in ("accuracy", "keras_accuracy"))
        print(
            f"Accuracy on {result.card.image_counts['test']:,} test images: {after:.2%}, against "
            f"{before:.2%} in Keras ({100 * (before - after):.2f} points lost)"
        )
