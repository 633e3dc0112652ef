"""No model is scored on its own training images unawares."""

import shutil

import pytest

import pcann_tf
from pcann_tf.errors import InputError, NotApplicableError
from pcann_tf.evaluation import accuracy, flatness
from pcann_tf.evaluation.bench import Bench


def tails(examples):
    return {"/".join(name.split("/")[-2:]) for name in examples.names}


@pytest.fixture(scope="module")
def parts(colours):
    dataset = pcann_tf.load_data(colours, validation=0.2)
    return {part: tails(examples) for part, examples in dataset.parts.items()}


@pytest.fixture
def unrecorded(trained, tmp_path):
    return shutil.copytree(trained.path, tmp_path / "bare", ignore=shutil.ignore_patterns("*.npy"))


def test_the_training_folder_gives_the_recorded_hold_out(trained, colours, parts):
    bench = Bench.open(trained.path, colours, seed=7)
    assert (tails(bench.test), tails(bench.holdouts.train)) == (parts["test"], parts["train"])
    top = accuracy.measure(bench).table("accuracy").rows[0].scores[0]
    assert top.value == trained.card.metrics["accuracy"]


def test_so_does_a_renamed_copy_even_without_fingerprints(unrecorded, colours, parts, tmp_path):
    bench = Bench.open(unrecorded, shutil.copytree(colours, tmp_path / "moved"))
    assert (tails(bench.test), tails(bench.holdouts.train)) == (parts["test"], parts["train"])


def test_training_images_are_known_in_a_changed_folder(trained, colours, parts, tmp_path):
    changed = shutil.copytree(colours, tmp_path / "changed")
    (changed / min(parts["test"])).unlink()
    bench = Bench.open(trained.path, changed)
    assert tails(bench.test) == parts["validation"] | parts["test"] - {min(parts["test"])}
    assert (
        f"It trained on {len(parts['train'])} of them, which are left out."
        in bench.holdouts.notes[1]
    )


def test_a_changed_folder_is_refused_without_fingerprints(unrecorded, colours, parts, tmp_path):
    changed = shutil.copytree(colours, tmp_path / "colours")
    (changed / min(parts["test"])).unlink()
    with pytest.raises(InputError, match="has changed since"):
        Bench.open(unrecorded, changed)


def test_training_images_alone_are_refused(trained, colours, parts, tmp_path):
    copy = shutil.copytree(colours, tmp_path / "copy")
    for name in parts["test"] | parts["validation"]:
        (copy / name).unlink()
    with pytest.raises(InputError, match="no image that was kept from every model's training"):
        Bench.open(trained.path, copy)


def test_a_new_folder_is_scored_whole(trained, make_folders, tmp_path):
    bench = Bench.open(trained.path, make_folders(tmp_path / "new", seed=5))
    assert len(bench.test) == 30
    with pytest.raises(NotApplicableError, match="the data has 0"):
        flatness.measure(bench)


def test_models_of_other_seeds_and_sizes_share_what_both_held_out(trained, colours, parts):
    options = {"seed": 1, "image_size": 6}
    other = pcann_tf.train(colours, arch="mlp-4", epochs=1, quiet=True, **options)
    bench = Bench.open([trained.path, other.path], colours)
    assert tails(bench.test) == parts["test"] & tails(pcann_tf.load_data(colours, **options).test)
    assert [subject.name for subject in bench.subjects] == [
        "colours-pcann (model)",
        "colours-pcann (1)",
    ]


def test_other_classes_are_refused(trained):
    with pytest.raises(InputError, match="No class of digits"):
        Bench.open(trained.path, "digits")


def test_publishing_keeps_the_fingerprints(trained, tmp_path):
    entry = pcann_tf.publish(trained.path, zoo=tmp_path / "zoo")
    assert (entry / "trained_on.npy").read_bytes() == (trained.path / "trained_on.npy").read_bytes()
