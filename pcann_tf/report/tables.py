"""A study's tables as text: for pages, the terminal, Markdown, LaTeX and CSV."""

import csv
import io
from collections.abc import Sequence

from pcann_tf.escaping import for_latex, for_markdown, for_spreadsheets
from pcann_tf.studies.results import Cell, Gap, Table

CSV_COLUMNS = (
    *("table", "row", "metric", "images", "column", "seeds", "mean", "deviation"),
    *("difference", "low", "high", "p_value", "published"),
)


def _score(cell: Cell) -> str:
    if cell.mean is None:
        return ""
    done = sum(value is not None for value in cell.values)
    spread = "" if cell.deviation is None else f" ± {100 * cell.deviation:.2f}"
    return f"{100 * cell.mean:.2f}{spread}" + (f" (n={done})" if done < len(cell.values) else "")


def _gap(gap: Gap | None) -> str:
    if gap is None:
        return ""
    text = f"{100 * gap.value:+z.2f}" + "*" * gap.is_beyond_noise
    if gap.low is None or gap.high is None:
        return text
    return f"{text} ({100 * gap.low:+z.2f} to {100 * gap.high:+z.2f})"


def metric_label(name: str) -> str:
    return name.rpartition(": ")[2].replace("_", " ")


def as_lines(table: Table) -> list[list[str]]:
    """The headings, and then each row, in percent. A column with nothing in it is left out."""
    rows, has_metrics = table.rows, len({row.metric for row in table.rows}) > 1
    columns = [
        ["" if has_metrics else metric_label(rows[0].metric), *(row.label for row in rows)],
        ["Measure", *(metric_label(row.metric) * has_metrics for row in rows)],
        ["Images", *(f"{row.images:,}" if row.images else "" for row in rows)],
    ]
    papers = []
    for number, name in enumerate(table.columns):
        cells = [row.cells[number] for row in rows]
        columns.append([name, *(_score(cell) or "-" for cell in cells)])
        columns.append(["Difference", *(_gap(cell.gap) for cell in cells)])
        figures = (f"{100 * cell.published:.2f}" if cell.published else "" for cell in cells)
        papers.append([f"Published {name}", *figures])
    kept = [column for column in columns + papers if any(column[1:])]
    return list(map(list, zip(*kept, strict=True)))


def caption(table: Table) -> str:
    count = len(table.seeds)
    method = f"Percent; mean ± deviation over {count} seeds." if count > 1 else "Percent; one seed."
    return " ".join(filter(None, [method, table.verdict, *table.notes]))


def as_plain(table: Table) -> str:
    lines = as_lines(table)
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    rows = ("  ".join(map(str.ljust, line, widths, strict=True)).rstrip() for line in lines)
    return "\n".join([table.title, *rows, caption(table)])


def markdown_grid(lines: Sequence[Sequence[str]]) -> str:
    headings, *rows = (f"| {' | '.join(map(for_markdown, line))} |" for line in lines)
    return "\n".join([headings, "|---" * len(lines[0]) + "|", *rows])


def as_markdown(table: Table) -> str:
    return f"{markdown_grid(as_lines(table))}\n\n{for_markdown(caption(table))}"


def as_latex(table: Table) -> str:
    """It needs the booktabs package."""
    lines = as_lines(table)
    headings, *rows = (" & ".join(map(for_latex, line)) + r" \\" for line in lines)
    return "\n".join(
        [
            r"\begin{table}",
            rf"\caption{{{for_latex(table.title)}. {for_latex(caption(table))}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}",
            *(r"\toprule", headings, r"\midrule", *rows, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
    )


def as_csv(tables: Sequence[Table]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(CSV_COLUMNS)
    for table in tables:
        for row in table.rows:
            names = list(map(for_spreadsheets, (table.title, row.label, row.metric)))
            for column, cell in zip(table.columns, row.cells, strict=True):
                done = sum(value is not None for value in cell.values)
                gap = [getattr(cell.gap, key, None) for key in ("value", "low", "high", "p_value")]
                scores = (done, cell.mean, cell.deviation, *gap, cell.published)
                writer.writerow((*names, row.images, for_spreadsheets(column), *scores))
    return text.getvalue()
