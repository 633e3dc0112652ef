import os
import shutil
from pathlib import Path

import pytest

from pcann_tf.errors import InputError
from pcann_tf.studies import inputs, parcels
from pcann_tf.studies.plan import PRESETS, make_plan

CONFIG = """\
title = "Mine"
data = "pictures"
epochs = 3
seed = [0, 1]

[[tables]]
fraction = [0.5, 1]
loss = ["ce", "focal"]

[[tables]]
title = "Stages"
rows.half = { fraction = 0.5, published = { plain = 12.5 } }
columns.plain = { method = "baseline", epochs = 2 }
columns.deep = { groups = "2,2" }
columns.usual = {}
"""


def plan_of(preset=None, config=None, root=None, only=None, **given):
    return make_plan(preset, config, root, only, **given)


def labels(grid):
    return [row.label for row in grid.rows]


@pytest.fixture
def config(make_folders):
    make_folders(Path("project/pictures"), count=2)
    Path("project/mine.toml").write_text(CONFIG, encoding="utf-8-sig", newline="\r\n")
    return "project/mine.toml"


def test_by_default_three_methods_get_three_seeds_a_seed_at_a_time():
    plan = plan_of()
    assert (plan.grids[0].columns, labels(plan.grids[0])) == (
        ["baseline", "random", "pcann"],
        ["digits"],
    )
    assert [run.settings for run in plan.in_order()[:4]] == [
        {"method": "baseline"},
        {"method": "random"},
        {},
        {"seed": 1, "method": "baseline"},
    ]
    assert len(plan.runs) == 9


def test_flags_are_crossed_and_typed():
    plan = plan_of(
        fraction="0.5,1", imbalance="none,exp:10", learning_rule="backprop,strict", groups="2,2"
    )
    assert plan.grids[0].columns == ["backprop", "strict"]
    assert labels(plan.grids[0])[1:3] == [
        "fraction=0.5, imbalance=exp:10",
        "fraction=1.0, imbalance=none",
    ]
    assert plan.in_order()[0].settings == {"fraction": 0.5, "groups": "2,2"}
    assert len(plan.runs) == 24


def test_none_is_a_value_where_a_setting_has_it_as_a_choice():
    runs = plan_of(method="pcann", seeding="none,errors", seed=0).in_order()
    assert [run.settings for run in runs] == [{"seeding": "none"}, {"seeding": "errors"}]


def test_a_config_finds_data_beside_it_and_its_tables_share_runs(config):
    plan, data = plan_of(config=config), os.path.abspath("project/pictures")
    assert [grid.title for grid in plan.grids] == ["Mine", "Stages"]
    assert plan.grids[1].rows[0].published == {"plain": 12.5}
    assert len(plan.runs) == 12
    assert plan.slots[1][0][2] == plan.slots[0][0][0]
    plain = plan.runs[plan.slots[1][0][0][1].run].settings
    assert plain == {"data": data, "seed": 1, "fraction": 0.5, "method": "baseline", "epochs": 2}


def test_flags_change_a_config_and_only_chooses_rows(config):
    plan = plan_of(config=config, only="stages: h", epochs="7", seed="4")
    assert [(run.settings["epochs"], run.settings["seed"]) for run in plan.in_order()] == [
        (7, 4)
    ] * 3
    with pytest.raises(InputError, match="choose rows with --only"):
        plan_of(config=config, fraction="0.1")


def test_a_run_is_known_by_its_datas_content_and_not_by_its_place(config):
    before = set(plan_of(config=config).runs)
    shutil.copytree("project", "moved")
    assert set(plan_of(config="moved/mine.toml").runs) == before
    shutil.copy("moved/pictures/=red()/0.png", "moved/pictures/=red()/1.png")
    assert not before & set(plan_of(config="moved/mine.toml").runs)


def test_a_table_travels_with_the_files_that_it_names_and_no_others(make_folders, monkeypatch):
    make_folders(Path("home/images"), ["a", "b"], count=2)
    Path("home/lists").mkdir()
    Path("home/lists/secret.txt").write_text("not for the cluster")
    Path("home/lists/all.csv").write_text("path,label\n../images/a/0.png,a\n../images/b/1.png,b\n")
    files = inputs.files_of(os.path.abspath("home/lists/all.csv"))
    assert list(files) == ["lists/all.csv", "images/a/0.png", "images/b/1.png"]
    monkeypatch.setattr(parcels, "PARCEL_BYTES", 100)
    packed = list(parcels.pack(files))
    assert max(sum(len(piece) for _, piece in parcel) for parcel in packed) < 200
    parcels.unpack(packed, Path("node"), "copy")
    for name, file in files.items():
        assert Path("node/copy", name).read_bytes() == Path(file).read_bytes()


@pytest.mark.parametrize("name", PRESETS)
def test_presets_are_valid(name):
    assert all(len(grid.columns) > 1 and grid.rows for grid in plan_of(name).grids)


def test_the_presets_hold_the_papers_figures():
    (row,) = plan_of("table3", only="CIFAR-100 at 5%").grids[0].rows
    assert (row.published, row.published_images) == ({"baseline": 23.77, "pcann": 28.07}, 2500)
    (row,) = plan_of("table2", only="CIFAR-100 .* 0.2").grids[0].rows
    assert (row.published, row.published_images) == ({"baseline": 30.43, "pcann": 35.10}, 4237)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("fractions = [0.1]", "Did you mean 'fraction'"),
        ("fraction = [0.1,", "not valid TOML"),
        ("fraction = []", "has no values"),
        ("fraction = [0.1, 10]", "fraction=10.0, baseline: fraction must be"),
        ("epochs = 2.5", "whole number"),
        ("epochs = true", "of type int"),
        ("epochs = [[1]]", "epochs"),
        ("iterate = 'perhaps'", "of type bool"),
        ("[tables]\nepochs = 1", r"\[\[tables\]\]"),
        ("rows = 3", "must be a table"),
        ("rows.a = { seed = 1 }", "paired by seed"),
        ("columns = 'loss'", "columns must be one of"),
        ("columns.a = { epochs = [1, 2] }", "one value"),
        ("command = 'fewshot'\nevaluate = {}", "models of pcann train"),
        ("evaluate = { tests = 'flatnes' }", "tests must be one of"),
        (f"epochs = {list(range(1, 99))}\nsweeps = {list(range(1, 99))}", "up to 10,000 runs"),
    ],
)
def test_a_bad_config_is_refused_with_the_cause(text, message):
    Path("bad.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        plan_of(config="bad.toml")
