"""A CSV file of image paths and labels, as people and spreadsheets write it."""

import csv
import io
import os
import re
from collections import Counter, defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import charset_normalizer

from pcann_tf.data import images
from pcann_tf.data.listing import PART_NAMES, Files, Listing, canonical
from pcann_tf.errors import InputError

SUFFIXES = (".csv", ".tsv")
# The comma is last, so that it loses a tie: it is the likeliest to be inside a cell.
DELIMITERS = "\t;|,"
PATH_HEADINGS = ("path", "filepath", "imagepath", "filename", "file", "image", "imageid", "id")
LABEL_HEADINGS = ("label", "labels", "class", "classname", "category", "target")
PART_HEADINGS = ("split", "set", "subset", "part", "partition", "usage")
COUNTER_HEADINGS = ("", "id", "index", "unnamed")

# A row's line number, and its cells.
Row = tuple[int, list[str]]


def read_text(path: Path) -> str:
    encodings = ["utf_8", "utf_16", "cp1252"]
    match = charset_normalizer.from_path(path, threshold=1.0, cp_isolation=encodings).best()
    if match is None:
        raise InputError(f"{path} is not text that can be read; save it as UTF-8.")
    return str(match)


def _split(text: str, delimiter: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    rows = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [row for row in rows if any(row[1])]


def _is_wide(cells: list[str]) -> bool:
    return sum(map(bool, cells)) > 1


def _names_an_image(cells: list[str]) -> bool:
    return _is_wide(cells) and any(map(images.has_image_suffix, cells))


def _read_rows(path: Path) -> list[Row]:
    text = read_text(path)

    def fit(delimiter: str) -> tuple[int, int]:
        sample = [cells for _, cells in _split(text[:20_000], delimiter)]
        return sum(map(_names_an_image, sample)), sum(map(_is_wide, sample))

    try:
        return _split(text, max(DELIMITERS, key=fit))
    except csv.Error as error:
        raise InputError(f"{path} is not a CSV file, or has an unclosed quote: {error}.") from error


def _key(heading: str) -> str:
    return re.sub("[^a-z]", "", heading.lower())


@dataclass(frozen=True)
class _Table:
    path: Path
    headings: list[str]
    rows: list[Row]

    @classmethod
    def read(cls, path: Path) -> _Table:
        """Title rows may come before the headings, and there may be no headings."""
        rows = _read_rows(path)
        width = max((len(cells) for _, cells in rows), default=0)
        rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]
        starts = [
            n for n, (_, cells) in enumerate(rows) if any(map(images.has_image_suffix, cells))
        ]
        starts = starts or [
            n + 1
            for n, (_, cells) in enumerate(rows[:-1])
            if _is_wide(cells) and set(map(_key, cells)) & set(PATH_HEADINGS)
        ]
        if not starts:
            raise InputError(f"{path} has no rows with an image's path and its label.")
        has_headings = starts[0] > 0 and _is_wide(rows[starts[0] - 1][1])
        headings = rows[starts[0] - 1][1] if has_headings else []
        return cls(path, headings, [row for row in rows[starts[0] :] if row[1] != headings])

    @cached_property
    def width(self) -> int:
        """Up to the last column that has a heading, or a cell in the first row."""
        pairs = zip(self.headings, self.rows[0][1], strict=True)
        return max(n for n, cells in enumerate(pairs, start=1) if any(cells))

    def headed(self, keys: tuple[str, ...]) -> list[int]:
        return [
            n for key in keys for n, heading in enumerate(self.headings) if _key(heading) == key
        ]

    def path_column(self) -> int:
        cells = (item for _, row in self.rows[:1000] for item in enumerate(row))
        counts = Counter(n for n, cell in cells if images.has_image_suffix(cell))
        return max([*self.headed(PATH_HEADINGS), *counts], key=counts.__getitem__)

    def label_column(self, label: str | None, taken: set[int]) -> int:
        filled = {n for _, cells in self.rows for n, cell in enumerate(cells) if cell} - taken
        if label is None:
            others = filled - set(self.headed(COUNTER_HEADINGS))
            columns = set(self.headed(LABEL_HEADINGS)) or others or filled
        else:
            names = [canonical(heading).casefold() for heading in self.headings]
            columns = {n for n, name in enumerate(names) if name == canonical(label).casefold()}
        if len(columns) == 1:
            return columns.pop()
        if not self.headings or not filled:
            raise InputError(f"{self.path} needs two columns, or the headings path and label.")
        choices = ", ".join(self.headings[n] for n in sorted(filled))
        raise InputError(
            f"Say which column of {self.path} holds the labels, with --label: {choices}."
        )


def _plain(path: str) -> str:
    return canonical(path).casefold()


@dataclass
class _Finder:
    """Finds a listed file near the table, even if its subfolder or its suffix is left out."""

    folder: Path

    @cached_property
    def by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in images.find_images(self.folder):
            name = _plain(os.path.basename(path))
            for key in {name, os.path.splitext(name)[0]}:
                found[key].append(path)
        return found

    def candidates(self, cell: str) -> list[str]:
        listed = os.path.normpath(os.path.expanduser(cell.replace("\\", "/")))
        direct = os.path.join(self.folder, listed)
        if os.path.isfile(direct) or os.path.isabs(listed):
            return [direct]
        ending = os.sep + _plain(listed)
        return [
            path
            for path in self.by_name.get(os.path.basename(ending), [])
            if any(
                form.endswith(ending) for form in (_plain(path), os.path.splitext(_plain(path))[0])
            )
        ] or [direct]  # to be reported with the other unreadable files


def files_named(path: Path) -> list[str]:
    table, finder = _Table.read(path), _Finder(path.parent)
    column = table.path_column()
    return [file for _, cells in table.rows for file in finder.candidates(cells[column])]


def _label(cell: str) -> str:
    """A spreadsheet may write the class 1 as 1.0."""
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", canonical(" ".join(cell.split())))


def read_table(path: Path, label: str | None = None) -> Listing:
    """`label` is the heading of the labels' column."""
    table, finder = _Table.read(path), _Finder(path.parent)
    paths = table.path_column()
    splits = [n for n in table.headed(PART_HEADINGS) if table.headings[n] != label][:1]
    labels = table.label_column(label, {paths, *splits})
    entries: dict[str, tuple[str, str]] = {}
    spellings: dict[str, str] = {}
    for line, cells in table.rows:
        name, place = _label(cells[labels]), f"Line {line} of {path}"
        part = PART_NAMES.get(cells[splits[0]].lower()) if splits else "train"
        if not cells[paths] or not name:
            raise InputError(f"{place} has no {'path' if name else 'label'}.")
        if table.headings and any(cells[table.width :]):
            raise InputError(f"{place} has more cells than headings. Put its label in quotes.")
        if part is None:
            raise InputError(f"{place} has the split {cells[splits[0]]!r}, not train, val or test.")
        visible = "".join(filter(str.isprintable, name.casefold()))
        if (other := spellings.setdefault(visible, name)) != name:
            raise InputError(f"{place} has the label {name!r}, and another has {other!r}. Use one.")
        file, *others = finder.candidates(cells[paths])
        if others:
            raise InputError(f"{place} could mean {file} or {others[0]}. Write the folder too.")
        if entries.setdefault(file, (name, part)) != (name, part):
            raise InputError(f"{place} lists {cells[paths]} again, with another label or split.")

    parts: dict[str, Files] = {}
    for file, (name, part) in sorted(entries.items(), key=lambda entry: (entry[1], entry[0])):
        origin = f"the {part} rows of {path.name}" if splits else path.name
        parts.setdefault(part, Files(origin)).add([file], name)
    return Listing(parts)
