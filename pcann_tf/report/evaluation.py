"""The folder that an evaluation writes: its page, results, figures and tables."""

import csv
from collections.abc import Sequence
from dataclasses import astuple
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from pcann_tf.escaping import for_spreadsheets
from pcann_tf.evaluation.results import Evaluation, Findings, Gallery, Table
from pcann_tf.files import replace_file, to_json
from pcann_tf.report import charts, pages

FIGURE_FORMATS = ("pdf", "png")
COLUMNS = ("condition", "model", "value", "low", "high", "count", "difference", "p_value")


class ReportWriter:
    """`write` may be called again as results grow. It draws only what is new."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._addresses: dict[str, str] = {}
        self._written: set[str] = set()

    def _file(self, subfolder: str, name: str) -> Path:
        (self.folder / subfolder).mkdir(parents=True, exist_ok=True)
        return self.folder / subfolder / name

    def _write_figure(self, key: str, figure: Figure) -> None:
        self._addresses[key] = pages.address(figure.savefig, "svg")
        figure.set_layout_engine("none")  # it is laid out now
        for kind in FIGURE_FORMATS:
            figure.savefig(self._file("figures", f"{key}.{kind}"))

    def _write_table(self, table: Table, names: Sequence[str]) -> None:
        with self._file("tables", f"{table.key}.csv").open(
            "w", encoding="utf-8", newline=""
        ) as file:
            writer = csv.writer(file)
            writer.writerow(COLUMNS)
            for row in table.rows:
                gaps = dict(enumerate(map(astuple, row.differences), start=1))
                for number, (name, score) in enumerate(zip(names, row.scores, strict=True)):
                    if score:
                        numbers = (*astuple(score), *gaps.get(number, ("", "")))
                        writer.writerow(
                            (for_spreadsheets(row.label), for_spreadsheets(name), *numbers)
                        )

    def _write_maps(self, gallery: Gallery) -> None:
        rows = {name: [item.heat for item in items] for name, items in gallery.rows}
        maps = {name: np.array(heats) for name, heats in rows.items() if heats[0] is not None}
        if maps:
            np.savez(self._file("maps", f"{gallery.key}.npz"), *maps.values(), names=list(maps))

    def _write_findings(self, findings: Findings, names: Sequence[str]) -> None:
        with charts.style():
            for table in findings.tables:
                self._write_table(table, names)
                if table.chart:
                    self._write_figure(table.key, charts.chart(table, names))
            for gallery in findings.galleries:
                self._write_figure(gallery.key, charts.contact_sheet(gallery))
                self._write_maps(gallery)

    def write(self, results: Evaluation) -> None:
        replace_file(self.folder / "results.json", to_json(results.as_json()))
        for name in results.tests.keys() - self._written:
            self._write_findings(results.tests[name].findings, [m.name for m in results.models])
            self._written.add(name)
        page = pages.render("evaluation.html", results=results, figures=self._addresses)
        replace_file(self.folder / "report.html", page.encode())
