"""`pcann COMMAND --flag=value`. Only the command that was asked for is imported."""

import importlib
import logging
import sys
from collections.abc import Sequence

from absl import flags

from pcann_tf.errors import InputError
from pcann_tf.runtime import favour_large_batches

COMMANDS = {
    "train": "Train a classifier, and save it for Keras and TF Serving.",
    "predict": "Label image files or folders of them.",
    "evaluate": "Compare models on accuracy and robustness, in one report.",
    "explain": "Show where models, and their branches, look.",
    "incremental": "Learn classes a task at a time, and measure what is forgotten.",
    "fewshot": "Train a prototypical network, and test it on unseen classes.",
    "study": "Run a grid of runs, and compare the methods over seeds.",
    "publish": "Check a saved model and add it to a zoo.",
    "export": "Write a model for TF Serving or LiteRT.",
    "zoo": "List the models of a zoo, or describe those named.",
}
BATCHED = ("train", "predict", "evaluate", "incremental", "fewshot")
HELP_FLAGS = {"-h", "--help", "-help", "--helpshort", "--helpfull"}
INTERRUPTED = 130


def _overview() -> str:
    rows = "\n".join(f"  {name:<13}{text}" for name, text in COMMANDS.items())
    hint = "`pcann COMMAND --help` lists a command's flags."
    return f"usage: pcann COMMAND [--flag=value ...]\n\n{rows}\n\n{hint}"


def _run(name: str, arguments: Sequence[str]) -> None:
    if name not in COMMANDS:
        raise InputError(f"Unknown command {name!r}; the commands are {', '.join(COMMANDS)}.")
    command = importlib.import_module(f"pcann_tf.cli.{name}")
    # A set of its own, not absl's global one, so that a command refuses other commands' flags.
    values = flags.FlagValues()
    command.define_flags(values)
    if HELP_FLAGS.intersection(arguments):
        listing = values.get_help(include_special_flags=False).splitlines()
        print(f"usage: pcann {name} [--flag=value ...] {command.OPERANDS}\n\n{COMMANDS[name]}\n")
        print("\n".join(line for line in listing if line.startswith(" ")))
        return
    operands = values([name, *arguments])[1:]
    if operands and not command.OPERANDS:
        raise InputError(f"{name} takes only flags, as --flag=value; got {operands[0]!r}.")
    if name in BATCHED:
        favour_large_batches()
    command.run(values.flag_values_dict(), operands)


def main(arguments: Sequence[str] | None = None) -> int:
    name, *rest = (sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if name in HELP_FLAGS or name == "help":
        print(_overview())
        return 0
    logging.basicConfig(format="warning: %(message)s", level=logging.ERROR)
    logging.getLogger("pcann_tf").setLevel(logging.WARNING)
    try:
        _run(name, rest)
    except (InputError, OSError, flags.Error) as error:
        print(f"error: {error}", *getattr(error, "__notes__", []), sep="\n", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(" ".join(["Stopped.", *getattr(interrupt, "__notes__", [])]), file=sys.stderr)
        return INTERRUPTED
    return 0
