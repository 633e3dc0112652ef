"""Keeping users' names as text in CSV files."""

import re

# What a spreadsheet would run as a formula. A signed number is harmless.
FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]|[\t\r]")


def as_text(cell: str, prefix: str = "'") -> str:
    return prefix + cell if FORMULA.match(cell) else cell
