"""The flags that more than one command takes."""

from dataclasses import fields
from typing import Any, get_args

from absl import flags

from pcann_tf.settings import Settings

DEFINERS: dict[Any, Any] = {
    str: flags.DEFINE_string,
    int: flags.DEFINE_integer,
    float: flags.DEFINE_float,
    bool: flags.DEFINE_boolean,
}


def from_options(options: Any, values: flags.FlagValues) -> None:
    """A flag for each field of a dataclass of options."""
    for field in fields(options):
        kind, *_ = get_args(field.type) or [field.type]
        text = field.metadata["help"]
        if "choices" in field.metadata:
            text += f" One of {', '.join(field.metadata['choices'])}."
        DEFINERS[kind](field.name, field.default, text, flag_values=values)


def model(values: flags.FlagValues) -> None:
    text = "The path of a saved model, or a zoo name."
    flags.DEFINE_string("model", None, text, values, required=True)


def models_and_report(values: flags.FlagValues) -> None:
    text = "Saved models, .keras files or zoo names, with commas between."
    flags.DEFINE_string("model", None, text, values, required=True)
    flags.DEFINE_string("out", None, "A new folder. Default: reports/DATA/NUMBER.", values)
    zoo(values)


def data(values: flags.FlagValues, purpose: str) -> None:
    flags.DEFINE_string("data", None, purpose, values)
    for field in fields(Settings):
        if field.name in ("domain", "label"):
            flags.DEFINE_string(field.name, None, field.metadata["help"], values)


def zoo(values: flags.FlagValues) -> None:
    text = "A zoo folder of your own. Default: $PCANN_ZOO, then the package's zoo."
    flags.DEFINE_string("zoo", None, text, values)
