"""The flags that more than one command takes."""

from absl import flags


def model(values: flags.FlagValues) -> None:
    text = "The path of a saved model, or a zoo name."
    flags.DEFINE_string("model", None, text, values, required=True)


def zoo(values: flags.FlagValues) -> None:
    text = "A zoo folder of your own. Default: $PCANN_ZOO, then the package's zoo."
    flags.DEFINE_string("zoo", None, text, values)
