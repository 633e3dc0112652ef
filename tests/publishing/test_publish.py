import hashlib
import json
import shutil
from pathlib import Path

import pytest

import pcann_tf
from pcann_tf import zoo
from pcann_tf.errors import InputError


@pytest.fixture(scope="module")
def published(trained, colours, tmp_path_factory):
    root = tmp_path_factory.mktemp("zoo")
    pcann_tf.publish(trained.path, "mine", root, data=colours, notes="Made from *noise*.")
    return root


@pytest.fixture
def own(published):
    return Path(shutil.copytree(published, "own"))


def edit_card(folder, **changes):
    path = folder / "card.json"
    path.write_text(json.dumps(json.loads(path.read_bytes()) | changes))


def test_an_entry_has_its_checksum_and_a_readable_card(own):
    entry = own / "mine" / "1"
    assert sorted(item.name for item in entry.iterdir()) == [
        "README.md",
        "card.json",
        "model.keras",
        "trained_on.npy",
    ]
    assert (zoo.names(own), zoo.path("mine", own)) == (["mine"], entry / "model.keras")
    digest = hashlib.sha256((entry / "model.keras").read_bytes()).hexdigest()
    assert zoo.card("mine", own).sha256 == digest
    assert zoo.load("mine", own).output_shape == (None, 3)
    page = (entry / "README.md").read_text(encoding="utf-8")
    for text in ("100.00%", r"\<b\>green", r"Made from \*noise\*.", "pcann train --data=colours"):
        assert text in page


def test_versions_rise_and_are_never_replaced(trained, own):
    before = zoo.path("mine", own).read_bytes()
    with pytest.raises(InputError, match="never replaced"):
        pcann_tf.publish(trained.path, "mine", own, version=1)
    assert pcann_tf.publish(trained.path, "mine", own) == own / "mine" / "2"
    assert zoo.card("mine", own).version == 2
    assert zoo.path("mine/1", own).read_bytes() == before


def test_the_environment_adds_a_zoo(own, monkeypatch):
    bundled = zoo.names()
    monkeypatch.setenv("PCANN_ZOO", str(own))
    assert zoo.names() == sorted([*bundled, "mine"])


def test_a_wrong_card_is_not_published(trained, colours, make_folders):
    model = Path(shutil.copytree(trained.path, "model"))
    with pytest.raises(InputError, match="not those that the card records"):
        pcann_tf.publish(model, zoo="own", data=make_folders(Path("other")))
    edit_card(model, metrics={"accuracy": 0.5})
    with pytest.raises(InputError, match=r"scores 100\.00%, but its card says 50\.00%"):
        pcann_tf.publish(model, zoo="own", data=colours)
    edit_card(model, classes=["a", "b"])
    with pytest.raises(InputError, match="does not match its card"):
        pcann_tf.publish(model, zoo="own")
    assert not list(Path("own").iterdir())


@pytest.mark.parametrize("name", ["../outside", "a/b", ".hidden", ""])
def test_a_name_cannot_leave_the_zoo(trained, name):
    with pytest.raises(InputError, match="A name has"):
        pcann_tf.publish(trained.path, name, "own")


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("mnie", lambda entry: None, "Did you mean 'mine'"),
        ("mine/7", lambda entry: None, "no version '7'; it has 1"),
        ("mine", lambda entry: (entry / "model.keras").write_bytes(b"x"), "checksum differs"),
        ("mine", lambda entry: (entry / "card.json").write_text("{"), "card.json is damaged"),
        ("mine", lambda entry: edit_card(entry, format_version=2), "Upgrade pcann_tf"),
    ],
)
def test_load_refusals(own, name, damage, message):
    damage(own / "mine" / "1")
    with pytest.raises(InputError, match=message):
        zoo.load(name, own)
