"""The manual's commands and examples, run as typed, on small stand-ins for its data and models."""

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import pcann_tf
from pcann_tf.cli.main import main
from pcann_tf.studies.plan import make_plan

ROOT = Path(__file__).parents[1]
# Flags that only make a command short.
SHORTER = {
    "train": ["--epochs=1", "--arch=mlp-8"],
    "evaluate": ["--tests=accuracy"],
    "incremental": ["--epochs=1", "--nojoint"],
    "fewshot": ["--epochs=1", "--episodes=1", "--test_episodes=2"],
    "study": ["--estimate"],
}
# tests/extras and tests/studies run the commands that need these.
NEEDS_MORE = re.compile("hf://|--ray_address")


def blocks(page, language):
    text = (ROOT / page).read_text(encoding="utf-8").replace("\\\n", "")
    return "".join(re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL))


def commands(page):
    lines = re.findall(r"^pcann (.+)", blocks(page, "sh"), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if not NEEDS_MORE.search(line)]


PAGES = [
    page
    for page in ("README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md")))
    if commands(page) and page != "docs/results.md"
]


@pytest.fixture(scope="module")
def desk(tmp_path_factory, trained, colours, make_folders):
    root = tmp_path_factory.mktemp("desk")
    (root / "data").mkdir()
    for name in ("photos", "new_photos", "more_photos", "pets", "cifar100", "data/cifar100"):
        (root / name).symlink_to(colours)
    make_folders(root / "mnist", list("0123456789"), size=(8, 8))
    make_folders(root / "omniglot", [f"sign{n}" for n in range(130)], count=20, size=(8, 8))
    shutil.copy(next(colours.glob("*/0.png")), root / "photo.jpg")
    pets = shutil.copytree(trained.path, root / "saved_models/pets-pcann/1")
    replace(trained.card, name="pets-pcann").write(pets)
    for name in ("cifar100-baseline", "cifar100-pcann"):
        pcann_tf.publish(trained.path, name=name, zoo=root / "zoo")
    return root


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES)
def test_a_page_s_commands_run(page, desk, monkeypatch, capsys):
    monkeypatch.chdir(desk)
    monkeypatch.setenv("PCANN_ZOO", str(desk / "zoo"))
    for name, *words in commands(page):
        assert main([name, *SHORTER.get(name, []), *words]) == 0, capsys.readouterr().err
        for word in words:
            assert not word.startswith("--out=") or Path(word.removeprefix("--out=")).exists()


def test_the_zoo_example_runs():
    names = {}
    exec(blocks("docs/zoo.md", "python"), names)
    assert names["model"].output_shape == (None, len(names["classes"])) == (None, 100)
    assert names["file"].name == "model.keras"


@pytest.mark.slow
def test_the_grouping_examples_run():
    names = {}
    exec(blocks("docs/grouping.md", "python"), names)
    assert names["tree"].evaluate(names["x"], names["y"], verbose=0)[1] > 0.95
    assert names["tree"].count_params() < 0.65 * names["model"].count_params()
    assert names["shared"].probabilities.shape == (2, 128)


@pytest.mark.slow
def test_the_evaluation_example_runs():
    names = {}
    exec(blocks("docs/evaluation.md", "python"), names)
    assert (names["report"].path / "report.html").exists()
    assert names["table"].rows[0].scores[0].count == 100


def test_the_predictive_coding_example_runs():
    names = {}
    exec(blocks("docs/predictive-coding.md", "python"), names)
    assert (names["model"](names["x"] / 16).numpy().argmax(axis=1) == names["y"]).mean() > 0.85


def test_the_study_example_is_valid():
    Path("example.toml").write_text(blocks("docs/studies.md", "toml"))
    plan = make_plan(None, "example.toml", None, None)
    assert [grid.columns for grid in plan.grids] == [["ce", "balanced_softmax"], ["plain", "deep"]]
