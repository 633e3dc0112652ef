import csv
import json
from pathlib import Path

import pytest

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.report.study import write_report
from pcann_tf.studies.plan import make_plan
from pcann_tf.studies.results import StudyResults
from pcann_tf.studies.summary import Summarizer, paired_gap

NASTY = "=<b>a_b|c & 5%"


def test_the_paired_interval_is_students():
    # Differences of 0.01, 0.02 and 0.06: mean 0.03, standard error 0.015275, t(2) = 4.302653.
    gap = paired_gap([0.51, 0.72, 0.36, None], [0.5, 0.7, 0.3, 0.9])
    assert (gap.pairs, gap.value, gap.high) == (3, pytest.approx(0.03), pytest.approx(0.0957241))
    assert gap.p_value == pytest.approx(0.188497, abs=1e-6)
    assert paired_gap([0.6], [0.5]).high is None
    assert paired_gap([0.6, 0.7], [0.5, 0.6]).p_value is None
    assert paired_gap([None], [0.5]) is None


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A study whose runs' files are written here, with known scores. One run has failed."""
    folder = tmp_path_factory.mktemp("study")
    plan = make_plan(
        *(None,) * 4,
        command="incremental",
        method="sgd,ewc,lwf",
        metrics="average_*",
        rows={NASTY: {"published": {"ewc": 77.7}}},
    )
    scores = [[0.5, 0.7, 0.6], [0.601, 0.799, 0.7], [0.52, 0.66, None]]
    machine = {"seconds": 1, "hardware": {"cpu": "a processor"}, "libraries": {"keras": "3"}}
    for slots, values in zip(plan.slots[0][0], scores, strict=True):
        for slot, value in zip(slots, values, strict=True):
            if value:
                (folder / slot.run).mkdir()
                text = json.dumps({"average_accuracy": value} | machine)
                (folder / slot.run / "results.json").write_text(text)
    results = Summarizer(plan, folder).results({slot.run: "<i>It broke."})
    write_report(results, folder)
    return folder, results


def test_markdown(reported):
    assert (reported[0] / "tables.md").read_text().splitlines()[2:] == [
        "| average accuracy | sgd | ewc | Difference | lwf | Difference | Published ewc |",
        "|---|---|---|---|---|---|---|",
        r"| =\<b\>a_b\|c \& 5% | 60.00 ± 10.00 | 70.00 ± 9.90 | +10.00\* (+9.75 to +10.25) "
        "| 59.00 ± 9.90 (n=2) | -1.00 (-39.12 to +37.12) | 77.70 |",
        "",
        r"Percent; mean ± deviation over 3 seeds. A \* marks a difference from sgd beyond the "
        "noise: 1 of 2.",
    ]


def test_names_stay_text_in_the_other_files(reported):
    folder, _ = reported
    latex = r"=\textless{}b\textgreater{}a\_b\textbar{}c \& 5\% & 60.00 $\pm$ 10.00 & "
    assert latex in (folder / "tables.tex").read_text()
    _, ewc, _ = csv.DictReader((folder / "tables.csv").read_text().splitlines())
    assert (ewc["row"], ewc["column"], ewc["seeds"]) == (f"'{NASTY}", "ewc", "3")
    assert float(ewc["difference"]) == pytest.approx(0.1)
    page = (folder / "report.html").read_text()
    assert "<b>a_b" not in page
    assert "&lt;i&gt;It broke." in page
    assert "8 of 9 runs are done" in page


def test_results_are_read_back(reported):
    folder, results = reported
    assert StudyResults.read(Path(folder, "results.json")) == results


def test_earlier_results_stand_in_for_their_runs(reported):
    grid = {"command": "incremental", "method": "sgd,ewc,lwf", "metrics": "average_*"}
    earlier = reported[0] / "results.json"
    more = pcann_tf.study(**grid, seed="0,1,2,3", earlier=earlier, estimate=True, quiet=True)
    assert len(more.results.with_status("waiting")) == 4  # the failed run, and the new seed
    assert more.results.tables[0].rows[0].cells[1].values == [0.601, 0.799, 0.7, None]
    same = pcann_tf.study(**grid, seed="0,1", earlier=earlier, out="same", quiet=True)
    assert StudyResults.read(same.path / "results.json").machines == reported[1].machines
    assert same.results.records().items() <= reported[1].records().items()
    assert not list(same.path.glob("runs/*/"))


@pytest.mark.parametrize("name", ["absent.json", "tables.md", "."])
def test_earlier_results_that_cannot_be_read_are_named(reported, name):
    with pytest.raises(InputError, match=r"cannot be read as a results\.json"):
        pcann_tf.study(earlier=reported[0] / name)
