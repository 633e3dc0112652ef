"""Write the pages that are generated: the results, the reference and the zoo's index."""

import importlib
import inspect
import json
import re
import textwrap
from pathlib import Path
from typing import Any

import jinja2
from absl import flags

import pcann_tf
from pcann_tf.cli.main import COMMANDS
from pcann_tf.escaping import for_markdown
from pcann_tf.publishing import readme
from pcann_tf.report import tables
from pcann_tf.studies.results import StudyResults

ROOT = Path(__file__).parents[1]
RESULTS = ROOT / "results"
ZOO_FUNCTIONS = ("names", "path", "card", "load")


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


def study(name: str) -> str:
    """The tables of a study."""
    found = StudyResults.read(RESULTS / name / "results.json").tables
    return "\n\n".join(f"**{for_markdown(t.title)}**\n\n{tables.as_markdown(t)}" for t in found)


def results_page() -> str:
    page = jinja2.Template((RESULTS / "page.md").read_text(encoding="utf-8"))
    return page.render(evaluation=evaluation, study=study)


def _command(name: str) -> str:
    module, values = importlib.import_module(f"pcann_tf.cli.{name}"), flags.FlagValues()
    module.define_flags(values)
    rows = (
        [f"--{flag.name}", "" if flag.default is None else str(flag.default), flag.help]
        for flag in map(values.__getitem__, values)
        if not flag.help.startswith("As for")
    )
    table = tables.markdown_grid([["Flag", "Default", "Meaning"], *rows])
    title = for_markdown(f"pcann {name} {module.OPERANDS}".strip())
    return f"### {title}\n\n{COMMANDS[name]}\n\n{table}"


def _callable(name: str, item: Any) -> str:
    parts = inspect.signature(item).parameters.values()
    bare = [part.replace(annotation=part.empty) for part in parts]
    text = textwrap.fill(f"{name}{inspect.Signature(bare)}", 100, subsequent_indent="    ")
    return f"### {name}\n\n```text\n{text}\n\n{inspect.cleandoc(item.__doc__)}\n```"


def reference_page() -> str:
    public = {name: getattr(pcann_tf, name) for name in pcann_tf.__all__}
    items = {name: item for name, item in public.items() if callable(item)}
    items |= {f"zoo.{name}": getattr(pcann_tf.zoo, name) for name in ZOO_FUNCTIONS}
    sections = [
        "# Reference",
        "`python scripts/COMMAND.py` is the same as `pcann COMMAND`. `pcann study` also takes the "
        "flags of\n`train`, `incremental` and `fewshot`. The classes have pages of their own: "
        "[layers and\nregularizers](grouping.md#penalties), and [losses](long-tails.md).",
        "## Commands",
        *map(_command, COMMANDS),
        "## Functions of `pcann_tf`",
        *(_callable(name, item) for name, item in items.items()),
    ]
    return "\n\n".join(sections)


def zoo_page() -> str:
    folder = pcann_tf.zoo.BUNDLED
    headings, *rows = readme.index(
        [pcann_tf.zoo.card(n, folder) for n in pcann_tf.zoo.names(folder)]
    )
    lines = [f"| [{row[0]}]({row[0]}/{row[1]}/README.md) | {' | '.join(row[1:])} |" for row in rows]
    table = "\n".join([tables.markdown_grid([[name.capitalize() for name in headings]]), *lines])
    return (
        f"# The zoo\n\n[The manual](../docs/zoo.md) says how to use and publish these.\n\n{table}"
    )


PAGES = {
    "docs/results.md": results_page,
    "docs/reference.md": reference_page,
    "zoo/README.md": zoo_page,
}

if __name__ == "__main__":
    for path, page in PAGES.items():
        (ROOT / path).write_text(page() + "\n", encoding="utf-8")
