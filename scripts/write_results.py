"""Print docs/results.md: results/page.md, with its tables filled from results/NAME/results.json."""

import json
import re
from pathlib import Path
from typing import Any

import jinja2

from pcann_tf.escaping import for_markdown
from pcann_tf.report import tables

RESULTS = Path(__file__).parents[1] / "results"


def _line(row: dict[str, Any]) -> list[str]:
    scores = [f"{100 * score['value']:.1f}" for score in row["scores"]]
    gaps = [f"{100 * gap['value']:+z.1f}" for gap in row["differences"]]
    chances = (gap["p_value"] for gap in row["differences"])
    p_values = ["under 0.001" if chance < 0.001 else f"{chance:.3f}" for chance in chances]
    return [row["label"], *scores, *gaps, *p_values]


def evaluation(name: str, key: str, only: str = "") -> str:
    """A table of an evaluation of two models, or the rows whose labels match `only`."""
    results = json.loads((RESULTS / name / "results.json").read_bytes())
    (table,) = (test["tables"][key] for test in results["tests"].values() if key in test["tables"])
    headings = ["Percent", *(model["name"] for model in results["models"]), "Difference", "p"]
    lines = [_line(row) for row in table["rows"] if re.search(only, row["label"])]
    caption = for_markdown(f"{table['method']} {table['verdict']}")
    return f"{tables.markdown_grid([headings, *lines])}\n\n{caption}"


if __name__ == "__main__":
    page = jinja2.Template((RESULTS / "page.md").read_text(encoding="utf-8"))
    print(page.render(evaluation=evaluation))
