import csv
import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import pcann_tf
from pcann_tf.cli.main import main
from pcann_tf.evaluation import flatness

# Runs once the page has loaded, and leaves what it finds in the title.
PROBE = """<script>addEventListener("load", () => document.title = JSON.stringify({
  images: document.images.length,
  broken: [...document.images].filter(image => !image.naturalWidth).length,
  overflows: document.documentElement.scrollWidth > innerWidth,
  leaves: [...document.querySelectorAll(".leaf")].map(leaf => leaf.textContent).join(),
  fetched: performance.getEntriesByType("resource").length}))</script>"""


@pytest.fixture(scope="module")
def report(trained, colours, tmp_path_factory):
    out, before = (
        tmp_path_factory.mktemp("report"),
        (trained.path / "model.weights.h5").read_bytes(),
    )
    report = pcann_tf.evaluate([trained.path, trained.path], colours, out=out, draws=2, images=2)
    assert (trained.path / "model.weights.h5").read_bytes() == before
    return report


def test_all_that_the_data_allows_is_run_and_the_rest_explained(report):
    results = json.loads((report.path / "results.json").read_bytes())
    assert (results["format_version"], results["kind"]) == (1, "evaluation")
    left_out = {name: test["reason"] for name, test in results["tests"].items() if test["reason"]}
    assert set(left_out) == {"texture", "cue_conflict", "shortcut"}
    assert "under 16 pixels" in left_out["texture"]
    assert {test["status"] for test in results["tests"].values()} == {"done", "skipped"}
    drawn = {"accuracy", "groups", "corruptions", "gradcam", "flatness", "compression"}
    for kind in ("pdf", "png"):
        assert drawn <= {path.stem for path in report.path.glob(f"figures/*.{kind}")}


def test_a_model_does_not_differ_from_itself(report):
    tables = [table for test in report.results.tests.values() for table in test.findings.tables]
    assert {table.verdict for table in tables} == {
        "No difference from colours-pcann (1) exceeds the noise."
    }


def test_names_stay_text_in_tables(report):
    with (report.path / "tables" / "classes.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["condition"] for row in rows} == {"'=red()", "<b>green", "blé $x^$"}
    assert {(row["count"], row["p_value"]) for row in rows} == {("4", ""), ("4", "1.0")}


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on PATH")
def test_the_page_stands_alone_in_a_browser(report, tmp_path):
    page = tmp_path / "alone.html"
    page.write_bytes((report.path / "report.html").read_bytes() + PROBE.encode())
    options = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
    options += ["--disable-background-networking", "--disable-component-update"]
    options += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    options += [f"--user-data-dir={tmp_path / 'profile'}", "--window-size=600,800", "--dump-dom"]
    dom = subprocess.check_output(["chromium", *options, page.as_uri()], text=True, timeout=120)
    found = json.loads(html.unescape(re.search("<title>(.*?)</title>", dom)[1]))
    assert found.pop("images") == len(list(report.path.glob("figures/*.png")))
    assert "<b>green" in found.pop("leaves")
    assert found == {"broken": 0, "overflows": False, "fetched": 0}


def test_a_failing_test_loses_no_other(trained, colours, monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(flatness, "measure", lambda bench: 1 / 0)
    flags = [f"--model={trained.path}", f"--data={colours}", "--tests=flatness,accuracy"]
    assert main(["evaluate", *flags]) == 1
    assert "flatness: ZeroDivisionError" in capsys.readouterr().err
    tests = json.loads((tmp_path / "reports/colours/1/results.json").read_bytes())["tests"]
    assert [test["status"] for test in tests.values()] == ["failed", "done"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--tests=acuracy", "tests must be one of"),
        ("--model=cifar100-pcan", "Did you mean"),
        ("--ood_data=nowhere/at/all", "neither"),
        ("--styles=nowhere", "does not exist"),
        ("--draws=1", "from 2 up"),
        ("--out=.", "not empty"),
        ("--classes=a,b", "no card"),
    ],
)
def test_bad_requests_write_nothing(trained, flag, message, capsys, tmp_path):
    (tmp_path / "kept").touch()
    assert main(["evaluate", f"--model={trained.path}", flag]) == 1
    assert message in capsys.readouterr().err
    assert os.listdir(tmp_path) == ["kept"]


def test_explain_draws_the_tree_and_each_branch(trained, colours, tmp_path, capsys):
    assert (
        main(["explain", f"--model={trained.path}", "--images=2", "--out=out", str(colours)]) == 0
    )
    assert "2 of the 60 given images" in capsys.readouterr().out
    for method in ("gradcam", "occlusion", "integrated_gradients"):
        with np.load(tmp_path / "out" / "maps" / f"{method}.npz") as maps:
            names = ["colours-pcann", "colours-pcann, branch 1", "colours-pcann, branch 2"]
            assert maps["names"].tolist() == names
            assert maps["arr_0"].shape == (2, 8, 12)
