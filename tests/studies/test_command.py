import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.publishing.card import Card
from pcann_tf.studies.costs import Estimator
from pcann_tf.studies.runs import Run


def test_an_estimate_counts_the_validation_images_of_each_epoch():
    estimator = Estimator()
    plain, scoring = (
        estimator.seconds(Run("key", "train", {"epochs": 10**6, "arch": "fast-16"} | half))
        for half in ({"fraction": 0.5}, {"validation": 0.5})
    )
    assert 1.2 < scoring / plain < 1.5  # a scored image is half a trained one, less its update


def test_an_estimate_runs_nothing_and_grows_with_the_work(colours):
    short, long = (
        pcann_tf.study(data=colours, estimate=True, quiet=True, arch="fast-4", epochs=epochs)
        for epochs in (1, 1_000_000)
    )
    assert 0 < 10 * short.estimated_seconds < long.estimated_seconds
    assert len(short.results.with_status("waiting")) == 9
    assert not list(Path().iterdir())


def test_other_files_and_the_data_are_safe(colours):
    Path("mine").mkdir()
    Path("mine/report.html").write_text("mine")
    with pytest.raises(InputError, match="not empty"):
        pcann_tf.study(out="mine")
    with pytest.raises(InputError, match="inside the data"):
        pcann_tf.study(data=colours, out=colours / "study")


@pytest.mark.slow
def test_a_study_survives_a_kill_and_a_failed_run(colours):
    Path("grid.toml").write_text(
        f"""
        data = {json.dumps(str(colours))}
        recipe = "long_tail"
        arch = "mlp-8"
        epochs = 20
        seed = 0
        metrics = ["accuracy", "accuracy: top-1"]
        evaluate = {{ tests = "accuracy" }}
        rows.colours = {{ published = {{ first = 1.0 }}, published_images = 5000 }}
        columns.first = {{ method = "baseline" }}
        columns.last = {{}}
        columns.diverging = {{ learning_rate = 1e30 }}
        """
    )
    command = [sys.executable, "-m", "pcann_tf", "study", "--config=grid.toml"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr.readline().startswith("3 runs, of which 0 are done. The rest take")
        assert process.stderr.readline().startswith("1/3  pcann train --data=colours ")
        time.sleep(0.3)
        process.send_signal(signal.SIGKILL)
    first = min(Path("studies/grid/runs").glob("[!.]*/card.json"), key=lambda p: p.stat().st_mtime)
    written = first.stat().st_mtime_ns

    second = subprocess.run(command, capture_output=True, text=True, check=False)
    assert second.stderr.startswith("3 runs, of which 1 are done.")
    assert (second.returncode, first.stat().st_mtime_ns) == (1, written)
    assert second.stderr.splitlines()[-1].startswith("error: 1 of the runs failed.")
    text = Path("studies/grid/results.json").read_text()
    assert str(colours.parent) not in text
    results = json.loads(text)
    done, also_done, failed = results["runs"].values()
    assert (done["status"], also_done["status"], failed["status"]) == ("done", "done", "failed")
    assert failed["reason"].startswith("The loss became")
    (table,) = results["tables"]
    accuracy = Card.read(first.parent).metrics["accuracy"]
    for row in table["rows"]:
        assert [cell["mean"] for cell in row["cells"]][::2] == [accuracy, None]
        assert (row["images"], row["cells"][0]["published"]) == (48, None)
    assert "they are for 5,000 images" in second.stdout


@pytest.mark.slow
def test_the_protocols_run_side_by_side(make_folders):
    make_folders(Path("many"), "abcdefgh", count=6)
    Path("both.toml").write_text(
        """
        data = "many"
        epochs = 1
        seed = 0
        tables = [
            { command = "incremental", arch = "mlp-8", method = "sgd_f", joint = false },
            { command = "fewshot", episodes = 2, test_episodes = 4, ways = 2 },
        ]
        """
    )
    tasks, shots = pcann_tf.study(config="both.toml", jobs=2, quiet=True).results.tables
    assert [row.metric for row in tasks.rows + shots.rows] == [
        "average_accuracy",
        "forgetting",
        "2-way",
    ]
    assert tasks.rows[1].cells[0].mean == 0
