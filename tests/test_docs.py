import importlib
import json
import re
import shlex
from dataclasses import fields
from pathlib import Path

import pytest
from absl import flags

from pcann_tf.cli.main import COMMANDS
from pcann_tf.evaluation.request import Request
from pcann_tf.protocols.settings import FewShotSettings, IncrementalSettings
from pcann_tf.publishing.card import Card
from pcann_tf.settings import Settings
from pcann_tf.studies.plan import PRESETS, make_plan
from scripts.write_docs import PAGES

DOCS = Path(__file__).parents[1] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("path", PAGES)
def test_a_generated_page_is_current(path):
    assert PAGES[path]() + "\n" == page(f"../{path}"), "run scripts/write_docs.py"


@pytest.mark.parametrize("name", ["little-data", "appendix-d", "paper-recipe"])
def test_a_committed_config_asks_for_the_runs_in_its_results(name):
    folder = DOCS.parent / "results" / name
    planned = make_plan(None, folder / "study.toml", None, None).runs.values()
    recorded = json.loads((folder / "results.json").read_bytes())["runs"].values()
    assert [(run.settings, "done") for run in planned] == [
        (run["settings"], run["status"]) for run in recorded
    ]


def test_documented_flags_exist():
    known = {name: flags.FlagValues() for name in COMMANDS}
    for name, values in known.items():
        importlib.import_module(f"pcann_tf.cli.{name}").define_flags(values)
    sources = [*DOCS.glob("*.md"), DOCS.parent / "README.md"]
    text = "\n".join(s.read_text(encoding="utf-8") for s in sources if s.name != "benchmarks.md")
    lines = re.findall(r"^pcann (.+)", text.replace("\\\n", ""), re.MULTILINE)
    assert len(lines) > 20
    for words in (shlex.split(line, comments=True) for line in lines):
        known[words[0]](words)
    named = set(re.findall(r"`--(?:no(?=joint))?(\w+)", text))
    assert named - {name for values in known.values() for name in values} == set()


def test_links_lead_somewhere():
    for source in (*DOCS.glob("*.md"), DOCS.parent / "README.md", DOCS.parent / "zoo/README.md"):
        text = source.read_text(encoding="utf-8")
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = source.parent / name if name else source
            assert target.exists(), (source.name, name)
            if anchor:
                titles = re.findall(r"^#+ (.+)", target.read_text(encoding="utf-8"), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
                assert anchor in anchors, (source.name, name)


def test_every_flag_preset_and_card_key_is_documented():
    training = page("training.md") + page("predictive-coding.md")
    assert [f.name for f in fields(Settings) if f"`--{f.name}" not in training] == []
    for spec in (*fields(IncrementalSettings), *fields(FewShotSettings)):
        assert f"`--{spec.name}" in training + page("protocols.md")
    assert [f.name for f in fields(Request) if f"`--{f.name}" not in page("evaluation.md")] == []
    assert [f.name for f in fields(Card) if f"`{f.name}`" not in page("formats.md")] == []
    assert [name for name in PRESETS if f"`{name}`" not in page("studies.md")] == []
