"""The files that a study writes beside its runs."""

from dataclasses import asdict
from pathlib import Path

from pcann_tf.escaping import command_line, for_markdown
from pcann_tf.files import replace_file, to_json
from pcann_tf.report import charts, pages, tables
from pcann_tf.studies.results import StudyResults

MOST_DRAWN_GAPS = 120


def _figures(results: StudyResults) -> dict[int, str]:
    figures = {}
    with charts.style():
        for number, table in enumerate(results.tables):
            count = sum(cell.gap is not None for row in table.rows for cell in row.cells)
            if 0 < count <= MOST_DRAWN_GAPS:
                figures[number] = pages.address(charts.gaps(table).savefig, "svg")
    return figures


def write_report(results: StudyResults, folder: Path) -> None:
    replace_file(folder / "results.json", to_json(asdict(results)))
    sections = (f"## {for_markdown(t.title)}\n\n{tables.as_markdown(t)}\n" for t in results.tables)
    helpers = {"tables": tables, "command_line": command_line}
    texts = {
        "tables.csv": tables.as_csv(results.tables),
        "tables.md": "\n".join(sections),
        "tables.tex": "\n\n".join(map(tables.as_latex, results.tables)) + "\n",
        "report.html": pages.render(
            "study.html", results=results, figures=_figures(results), **helpers
        ),
    }
    for name, text in texts.items():
        replace_file(folder / name, text.encode())
