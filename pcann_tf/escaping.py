"""Keeping users' names as text in CSV, Markdown and LaTeX files, and in commands."""

import re
import shlex
from collections.abc import Mapping

# What a spreadsheet would run as a formula. A signed number is harmless.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]|[\t\r]")
LATEX_NAMES = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}
LATEX = str.maketrans(
    {character: f"\\{name}{{}}" for character, name in LATEX_NAMES.items()}
    | {character: f"\\{character}" for character in "&%$#_{}"}
    # At the start of a row, these would be read as part of the line break before it.
    | {character: f"{{{character}}}" for character in "[*"}
    | {"±": r"$\pm$", "γ": r"$\gamma$"}  # noqa: RUF001
)


def for_spreadsheets(cell: str, prefix: str = "'") -> str:
    return prefix + cell if FORMULA.match(cell) else cell


def for_markdown(value: object) -> str:
    return re.sub(r"([\\`*\[\]<>|#&~!$]|(?<!\w)_|_(?!\w))", r"\\\1", " ".join(str(value).split()))


def for_latex(value: object) -> str:
    return " ".join(str(value).split()).translate(LATEX)


def command_line(command: str, settings: Mapping[str, object]) -> str:
    return shlex.join(["pcann", command, *(f"--{key}={value}" for key, value in settings.items())])
