"""The flags that more than one command takes."""

from dataclasses import fields

from absl import flags

from pcann_tf.settings import Settings


def model(values: flags.FlagValues) -> None:
    text = "The path of a saved model, or a zoo name."
    flags.DEFINE_string("model", None, text, values, required=True)


def data(values: flags.FlagValues, purpose: str) -> None:
    flags.DEFINE_string("data", None, purpose, values)
    for field in fields(Settings):
        if field.name in ("domain", "label"):
            flags.DEFINE_string(field.name, None, field.metadata["help"], values)


def zoo(values: flags.FlagValues) -> None:
    text = "A zoo folder of your own. Default: $PCANN_ZOO, then the package's zoo."
    flags.DEFINE_string("zoo", None, text, values)
