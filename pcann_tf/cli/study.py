"""`pcann study`."""

from dataclasses import fields
from typing import Any

from absl import flags

from pcann_tf.errors import InputError
from pcann_tf.report.tables import as_plain
from pcann_tf.studies.command import study
from pcann_tf.studies.plan import PRESETS
from pcann_tf.studies.runs import COMMANDS

OPERANDS = ""
TEXTS = {
    "preset": f"Any of {', '.join(PRESETS)}.",
    "config": "A TOML file of tables.",
    "out": "A new folder, or a study to go on with. Default: studies/NAME.",
    "data_root": "The folder that holds the data sets. Default: the config's, or this one.",
    "only": "A regular expression that chooses rows, by their TITLE: LABEL.",
    "earlier": "Other studies' results.json files, whose finished runs are not repeated.",
    "ray_address": "A Ray cluster to run on: auto, or HOST:PORT.",
    "command": f"What each run does: {', '.join(COMMANDS)}. Default: train.",
    "columns": "The setting to compare. Default: method, or another that has several values.",
    "metrics": "What to report, such as accuracy,few_shot_accuracy.",
    "seed": "The seeds of every cell. Default: 0,1,2.",
}


def define_flags(values: flags.FlagValues) -> None:
    for name, text in TEXTS.items():
        flags.DEFINE_string(name, None, text, values)
    flags.DEFINE_integer("jobs", 1, "How many runs share a machine.", flag_values=values)
    flags.DEFINE_boolean("estimate", False, "Only check the study, and estimate its time.", values)
    for command, settings in COMMANDS.items():
        for spec in (spec for spec in fields(settings) if spec.name not in values):
            define = flags.DEFINE_boolean if spec.type is bool else flags.DEFINE_string
            several = "" if spec.type is bool else ", with one value or several"
            define(spec.name, None, f"As for pcann {command}{several}.", values)


def run(options: dict[str, Any], operands: list[str]) -> None:
    finished = study(**{name: value for name, value in options.items() if value is not None})
    if options["estimate"]:
        return
    print(*map(as_plain, finished.results.tables), sep="\n\n")
    print(f"Report: {finished.path / 'report.html'}")
    if failed := finished.results.with_status("failed"):
        raise InputError(f"{len(failed)} of the runs failed. The same command tries them again.")
