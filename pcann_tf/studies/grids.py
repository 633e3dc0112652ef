"""From a table's description, as in a config file, to the settings of each of its runs."""

import difflib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any, get_args

from pcann_tf.errors import InputError, require_choice
from pcann_tf.options import as_list
from pcann_tf.settings import METHODS
from pcann_tf.studies.runs import COMMANDS, EVALUATION_KEYS, Values

MAX_RUNS = 10_000
DEFAULT_SEEDS = (0, 1, 2)
# One value of these has commas in it, so only a list makes an axis of them.
WITH_COMMAS = ("groups", "view_bias", "ways", "augment", "domain", "preprocessing")
# The likeliest to be compared come first.
COMPARED = ("method", "learning_rule", "loss")
# These say what a named row or column is, so changing them would make its name false.
DEFINING = (*COMPARED, "data", "fraction", "imbalance", "tasks", "shots")
TABLE_KEYS = ("title", "command", "columns", "rows", "metrics", "evaluate")
ROW_KEYS = ("published", "published_images")
SWITCHES = {"true": True, "false": False}

Variants = dict[str, Values]


def _typed(spec: Any, value: Any) -> Any:
    """Text, as from a flag, becomes the setting's own type."""
    kind, *_ = get_args(spec.type) or [spec.type]
    has_own_none = spec.name == "domain" or "none" in spec.metadata.get("choices", ())
    if spec.default is None and (value is None or (value == "none" and not has_own_none)):
        return None
    try:
        if isinstance(value, str):
            return SWITCHES[value.lower()] if kind is bool else kind(value)
        if (
            value is None
            or isinstance(value, list | dict)
            or isinstance(value, bool) != (kind is bool)
        ):
            raise TypeError
        return value if kind is int else kind(value)
    except ValueError, KeyError, TypeError:
        raise InputError(f"{spec.name} must be of type {kind.__name__}; got {value!r}.") from None


def _refuse_unknown(given: Mapping[str, Any], known: Any, where: str) -> None:
    for name in sorted(given.keys() - set(known)):
        close = difflib.get_close_matches(name, known, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        raise InputError(f"{name!r} is not a setting of {where}.{hint}")


def _axes(command: str, given: Mapping[str, Any]) -> dict[str, list[Any]]:
    specs, axes = {spec.name: spec for spec in fields(COMMANDS[command])}, {}
    _refuse_unknown(given, specs, f"pcann {command}")
    for name, value in given.items():
        is_one = value is None or (name in WITH_COMMAS and isinstance(value, str))
        items = [value] if is_one else as_list(list(value) if isinstance(value, range) else value)
        axes[name] = list(dict.fromkeys(_typed(specs[name], item) for item in items))
        if not axes[name]:
            raise InputError(f"{name} has no values.")
    return axes


def _label(name: str, value: Any) -> str:
    if name == "data":
        return str(value).rstrip("/\\").replace("\\", "/").rpartition("/")[2]
    text = str(value).lower() if value is None or isinstance(value, bool) else str(value)
    return text if name in COMPARED else f"{name}={text.rpartition('/')[2]}"


def _crossed(axes: Mapping[str, list[Any]]) -> Iterator[tuple[list[str], Values]]:
    """Each combination, and a label for each of its settings that varies."""
    for values in itertools.product(*axes.values()):
        chosen = dict(zip(axes, values, strict=True))
        yield [_label(name, chosen[name]) for name in axes if len(axes[name]) > 1], chosen


def _mapping(value: Any, what: str) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{what} must be a table of names and values; got {value!r}.")
    return dict(value)


def _variants(value: Any, what: str) -> Variants:
    return {name: _mapping(item, f"{what}.{name}") for name, item in _mapping(value, what).items()}


@dataclass(frozen=True)
class GridRow:
    """`cells` holds, for each column, the settings of a run for each seed.

    `published` maps a column to a paper's percentage, from `published_images` training images.
    """

    label: str
    cells: list[list[Values]]
    published: dict[str, float]
    published_images: int | None


@dataclass(frozen=True)
class Grid:
    title: str
    command: str
    columns: list[str]
    seeds: list[int]
    rows: list[GridRow]
    metrics: list[str]
    evaluation: Values | None


def _columns(given: Any, axes: dict[str, list[Any]]) -> Variants:
    """Takes the compared setting out of `axes`."""
    if isinstance(given, Mapping):
        return _variants(given, "columns")
    varied = [name for name in (*COMPARED, *axes) if len(axes.get(name, ())) > 1]
    name = given or next((name for name in varied if name != "data"), None)
    if name is None:
        return {axes.get("method", ["result"])[0]: {}}
    require_choice("columns", name, list(axes))
    return {_label(name, value): {name: [value]} for value in axes.pop(name)}


def _published(row: Values, columns: Variants) -> dict[str, float]:
    figures = _mapping(row.get("published", {}), "published")
    if not all(isinstance(figure, Real) for figure in figures.values()):
        raise InputError(f"published must hold percentages; got {figures}.")
    if not isinstance(count := row.get("published_images", 0), Integral):
        raise InputError(f"published_images must be a whole number; got {count!r}.")
    return {name: float(figures[name]) for name in columns if name in figures}


def expand(table: Mapping[str, Any], overrides: Values) -> Grid:
    """A row's settings win over the table's, a column's over both, and `overrides` over all."""
    table = {**table, **{key: overrides[key] for key in TABLE_KEYS if key in overrides}}
    command = table.get("command", "train")
    require_choice("command", command, list(COMMANDS))
    forced = _axes(command, {k: v for k, v in overrides.items() if k not in TABLE_KEYS})
    own = _axes(command, {key: value for key, value in table.items() if key not in TABLE_KEYS})
    axes, named = own | forced, table.get("columns")
    seeds = axes.pop("seed", list(DEFAULT_SEEDS))
    is_varied = any(len(axes.get(name, ())) > 1 for name in COMPARED)
    if command == "train" and not (named or is_varied or "method" in axes):
        axes["method"] = sorted(METHODS, key=("baseline", "random", "pcann").index)
    columns = _columns(named, axes)
    rows = _variants(table.get("rows", {"": {}}), "rows")

    def settings_of(variant: Values, is_named: bool = True) -> dict[str, list[Any]]:
        found = _axes(command, {k: v for k, v in variant.items() if k not in ROW_KEYS})
        if "seed" in found:
            raise InputError("Runs are paired by seed, so a row or a column cannot have its own.")
        if is_named and (clash := [name for name in DEFINING if name in found and name in forced]):
            raise InputError(f"The rows or columns set {clash[0]}; choose rows with --only.")
        return {
            name: values for name, values in found.items() if not is_named or name not in forced
        }

    cells = [settings_of(column, isinstance(named, Mapping)) for column in columns.values()]
    if not cells or any(len(values) > 1 for cell in cells for values in cell.values()):
        raise InputError("columns needs one entry or more, each with one value for a setting.")
    fixed = [{name: values[0] for name, values in cell.items()} for cell in cells]
    shared = set.intersection(*map(set, fixed))
    row_axes = {
        name: {k: v for k, v in (axes | settings_of(row)).items() if k not in shared}
        for name, row in rows.items()
    }
    count = sum(math.prod(map(len, item.values())) for item in row_axes.values())
    if (count := count * len(columns) * len(seeds)) > MAX_RUNS:
        raise InputError(f"A table has up to {MAX_RUNS:,} runs; this one would have {count:,}.")
    found = [
        GridRow(
            ", ".join(filter(None, [name, *labels]))
            or _label("data", chosen.get("data", COMMANDS[command].data)),
            [[chosen | cell | {"seed": seed} for seed in seeds] for cell in fixed],
            _published(rows[name], columns),
            rows[name].get("published_images"),
        )
        for name, item in row_axes.items()
        for labels, chosen in _crossed(item)
    ]
    evaluation = _mapping(table["evaluate"], "evaluate") if "evaluate" in table else None
    if evaluation is not None:
        if command != "train":
            raise InputError(f"evaluate is for the models of pcann train, not of pcann {command}.")
        _refuse_unknown(evaluation, EVALUATION_KEYS, "pcann evaluate")
    title = str(table.get("title", f"pcann {command}"))
    metrics = list(map(str, as_list(table.get("metrics"))))
    return Grid(title, command, list(columns), seeds, found, metrics, evaluation)
