"""One run of a study: what it is asked to do, where it lives, and what it found."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.escaping import command_line
from pcann_tf.evaluation.request import Request
from pcann_tf.files import flush_to_disk, move_if_free, scratch_folder
from pcann_tf.options import as_list
from pcann_tf.protocols.settings import FewShotSettings, IncrementalSettings
from pcann_tf.publishing.card import Card
from pcann_tf.settings import Settings

Values = dict[str, Any]
COMMANDS: dict[str, Any] = {
    "train": Settings,
    "incremental": IncrementalSettings,
    "fewshot": FewShotSettings,
}
# The settings that may name files. The last two take several.
PATH_SETTINGS = ("data", "arch", "cue_conflict", "encoder", "ood_data", "styles")
EVALUATION_KEYS = ("tests", *(spec.name for spec in fields(Request)))
TASK_METRICS = ("average_accuracy", "backward_transfer", "forgetting", "joint_average_accuracy")


def with_paths(values: Values, change: Callable[[str], str]) -> Values:
    """The settings, with `change` applied to each text that may be a path."""
    changed = dict(values)
    for name in PATH_SETTINGS:
        if values.get(name) is not None:
            is_list = name in PATH_SETTINGS[-2:]
            items = [change(str(x)) for x in (as_list(values[name]) if is_list else [values[name]])]
            changed[name] = items if is_list else items[0]
    return changed


def without_folders(values: Values) -> Values:
    """For results, which are made to be shared."""
    return with_paths(values, lambda text: Path(text).name if Path(text).is_absolute() else text)


def key_of(command: str, settings: Values, digest: Callable[[str], str]) -> str:
    """The same for runs that do the same thing, wherever their data lies."""
    facts = json.dumps(
        [pcann_tf.__version__, command, with_paths(settings, digest)], sort_keys=True
    )
    return hashlib.sha256(facts.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Run:
    """`settings` holds those that differ from the defaults, with absolute paths.

    The command writes the folder `key`. `evaluations` maps a folder's name to the arguments of a
    `pcann evaluate` of the model.
    """

    key: str
    command: str
    settings: Values
    evaluations: dict[str, Values] = field(default_factory=dict)

    @property
    def folders(self) -> list[str]:
        return [self.key, *self.evaluations]

    @property
    def title(self) -> str:
        return command_line(self.command, without_folders(self.settings))

    def paths(self) -> Iterator[str]:
        for values in (self.settings, *self.evaluations.values()):
            texts = (text for name in PATH_SETTINGS for text in as_list(values.get(name)))
            yield from (text for text in texts if Path(text).is_absolute())

    def moved(self, change: Callable[[str], str]) -> Run:
        evaluations = {name: with_paths(item, change) for name, item in self.evaluations.items()}
        return Run(self.key, self.command, with_paths(self.settings, change), evaluations)

    def is_finished(self, home: Path) -> bool:
        return all((home / name).exists() for name in self.folders)

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def perform(self, home: Path) -> None:
        """Make whichever folders are missing. Each appears whole, or not at all."""
        if not (home / self.key).exists():
            getattr(pcann_tf, self.command)(out=home / self.key, **self.settings)
        for name, options in self.evaluations.items():
            if (home / name).exists():
                continue
            data = self.settings.get("data", Settings.data)
            with scratch_folder(home) as scratch:
                report = pcann_tf.evaluate(home / self.key, data, out=scratch, **options)
                for test, outcome in report.results.tests.items():
                    if outcome.status == "failed" or (outcome.reason and "tests" in options):
                        raise InputError(f"The {test} test {outcome.status}: {outcome.reason}")
                flush_to_disk(scratch)
                move_if_free(scratch, home / name)


@dataclass(frozen=True)
class Record:
    """What a finished run found. `images` counts its training images, if it has a card."""

    metrics: dict[str, float]
    seconds: float
    hardware: Values
    libraries: dict[str, str]
    images: int | None = None
    params: int | None = None


def _results(folder: Path) -> Values:
    return json.loads((folder / "results.json").read_bytes())


def read_record(run: Run, home: Path) -> Record:
    if run.command == "train":
        card = Card.read(home / run.key)
        facts = (card.train_seconds, card.hardware, card.libraries)
        return Record(card.metrics, *facts, card.image_counts["train"], card.params)
    found = _results(home / run.key)
    metrics = {name: found[name] for name in TASK_METRICS if found.get(name) is not None}
    metrics |= {f"{score['ways']}-way": score["accuracy"] for score in found.get("scores", [])}
    return Record(metrics, found["seconds"], found["hardware"], found["libraries"])


def read_evaluation(folder: Path) -> dict[str, float]:
    """Each row of each table that has a figure, as `TABLE: ROW`."""
    tables = (t for test in _results(folder)["tests"].values() for t in test["tables"].values())
    return {
        f"{table['key']}: {row['label']}": row["scores"][0]["value"]
        for table in tables
        for row in table["rows"]
        if table["chart"] and row["scores"][0]
    }
