"""A study's tables and runs, from presets, a config file and flags. All is checked here, early."""

import functools
import re
import tomllib
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from pcann_tf.data.layouts.tables import read_text
from pcann_tf.errors import InputError, require_choice
from pcann_tf.evaluation.command import TESTS
from pcann_tf.evaluation.request import Request
from pcann_tf.files import PathLike
from pcann_tf.options import as_list
from pcann_tf.studies import inputs
from pcann_tf.studies.grids import Grid, expand
from pcann_tf.studies.runs import COMMANDS, Run, Values, key_of, with_paths

PRESETS = {path.stem: path for path in sorted(Path(__file__).with_name("presets").glob("*.toml"))}


@dataclass(frozen=True)
class Slot:
    """Where one seed's figures for a cell are found."""

    run: str
    evaluation: str | None


@dataclass
class Plan:
    """`slots` has an entry for each table, row, column and seed, nested in that order."""

    title: str
    grids: list[Grid] = field(default_factory=list)
    slots: list[list[list[list[Slot]]]] = field(default_factory=list)
    runs: dict[str, Run] = field(default_factory=dict)

    def in_order(self) -> list[Run]:
        """A seed at a time within each table, so that a stopped study has whole pairs."""
        keys = (
            slot.run
            for rows in self.slots
            for of_seed in zip(*(cell for row in rows for cell in row), strict=True)
            for slot in of_seed
        )
        return [self.runs[key] for key in dict.fromkeys(keys)]


def _read_tables(path: Path) -> tuple[str, list[Values]]:
    """The file's title and tables. Its other keys hold for every table."""
    try:
        shared = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from error
    title, tables = str(shared.pop("title", path.stem)), shared.pop("tables", [{}])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(f"In {path}, start each table with [[tables]].")
    return title, [{"title": title} | shared | table for table in tables]


def _finder(root: Path) -> Callable[[str], str]:
    """An existing path wins over a name."""

    def find(text: str) -> str:
        path = root / Path(text).expanduser()
        if not text or not path.exists():
            return text
        return str(path.absolute() if ".." not in path.parts else path.resolve())

    return find


def _changed(command: str, settings: Values) -> Values:
    """Checked, and less the defaults."""
    chosen, defaults = asdict(COMMANDS[command](**settings)), asdict(COMMANDS[command]())
    return {name: value for name, value in chosen.items() if value != defaults[name]}


def _checked_evaluation(options: Values) -> Values:
    for test in as_list(options.get("tests")):
        require_choice("tests", test, list(TESTS))
    Request(**{name: value for name, value in options.items() if name != "tests"})
    return options


def _add(plan: Plan, grid: Grid, root: Path, digest: Callable[[str], str]) -> None:
    find, options = _finder(root), grid.evaluation
    if options is not None:
        options = _checked_evaluation(with_paths(options, find))

    def slot(given: Values, place: str) -> Slot:
        try:
            settings = _changed(grid.command, with_paths(given, find))
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
        key = key_of(grid.command, settings, digest)
        run = plan.runs.setdefault(key, Run(key, grid.command, settings))
        if options is None:
            return Slot(key, None)
        name = f"{key}-{key_of('evaluate', options, digest)}"
        run.evaluations[name] = options
        return Slot(key, name)

    plan.grids.append(grid)
    plan.slots.append(
        [
            [
                [slot(settings, f"{row.label}, {column}") for settings in cell]
                for column, cell in zip(grid.columns, row.cells, strict=True)
            ]
            for row in grid.rows
        ]
    )


def _pattern(only: str | None) -> re.Pattern[str]:
    try:
        return re.compile(only or "", re.IGNORECASE)
    except re.error as error:
        raise InputError(f"only must be a regular expression; {only!r} has {error}.") from error


def make_plan(
    presets: Any,
    config: PathLike | None,
    data_root: PathLike | None,
    only: str | None,
    **given: Any,
) -> Plan:
    """`given` holds settings, each with one value or several, and the keys of a table."""
    sources = []
    for name in as_list(presets):
        require_choice("preset", name, list(PRESETS))
        sources.append((*_read_tables(PRESETS[name]), Path()))
    if config is not None:
        path = Path(config).expanduser()
        if not path.is_file():
            raise InputError(f"{config} is not a file.")
        sources.append((*_read_tables(path), path.parent))
    if data_root is not None and not Path(data_root).expanduser().is_dir():
        raise InputError(f"{data_root} is not a folder.")
    for name in ("data", "arch"):  # a flag's path is meant from here, not from a config file
        if name in given and data_root is None:
            given[name] = [_finder(Path())(str(item)) for item in as_list(given[name])]
    sources = sources or [("Study", [{}], Path())]
    plan, pattern = Plan("; ".join(title for title, *_ in sources)), _pattern(only)
    digest = functools.cache(inputs.digest)
    for _, tables, root in sources:
        for grid in (expand(table, given) for table in tables):
            if rows := [row for row in grid.rows if pattern.search(f"{grid.title}: {row.label}")]:
                _add(plan, replace(grid, rows=rows), Path(data_root or root).expanduser(), digest)
    if not plan.runs:
        raise InputError(f"No row's TITLE: LABEL matches {only!r}." if only else "It has no rows.")
    return plan
