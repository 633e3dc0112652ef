import os
import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from pcann_tf import load_data
from pcann_tf.data import cache, images, stored
from pcann_tf.errors import InputError


@pytest.fixture
def data(make_folders, monkeypatch):
    monkeypatch.setenv("PCANN_CACHE", "cache")
    for part in ("train", "test"):
        make_folders(Path("data", part), "ab", count=3)
    for path in Path("data").rglob("*.png"):  # BMP files of one size, whatever they show
        Image.open(path).save(path, "bmp")
    return Path("data")


def entries():
    return sorted(Path("cache/decoded-images").iterdir())


def test_a_second_run_decodes_nothing_however_the_path_is_spelled(data, monkeypatch):
    first = load_data(data)
    monkeypatch.setattr(images, "read_image", lambda *_: 1 / 0)
    assert load_data(data.resolve(), fraction=1.0, seed=5).train.digest == first.train.digest
    assert Path("cache/decoded-images").stat().st_mode & 0o077 == 0


def rewrite_keeping_size_and_time(folder):
    before = (folder / "a/0.png").stat()
    (folder / "a/0.png").write_bytes((folder / "b/0.png").read_bytes())
    os.utime(folder / "a/0.png", ns=(before.st_atime_ns, before.st_mtime_ns))


def swap_classes(folder):
    for old, new in ("ax", "ba", "xb"):
        (folder / old).rename(folder / new)


@pytest.mark.parametrize(
    "change",
    [
        rewrite_keeping_size_and_time,
        swap_classes,
        lambda folder: (folder / "a/0.png").unlink(),
        lambda folder: shutil.copy(folder / "a/0.png", folder / "b/new.png"),
    ],
)
def test_changed_files_are_noticed_and_replace_their_entry(data, change):
    before = load_data(data)
    pixels = np.array(before.train.images)
    change(data / "train")
    after = load_data(data)
    assert len(entries()) == 2
    np.testing.assert_array_equal(before.train.images, pixels)  # a run in progress is unharmed
    shutil.rmtree("cache")
    assert before.train.digest != after.train.digest == load_data(data).train.digest


@pytest.mark.parametrize("name", ["pixels", "facts.json"])
def test_a_damaged_entry_is_made_again(data, name):
    expected = load_data(data).train.digest
    for entry in entries():
        (entry / name).write_text("{")
    assert load_data(data).train.digest == expected


def test_a_passing_failure_is_not_remembered(data, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(images, "MAX_PIXELS", 1)
        for _ in range(2):
            with pytest.raises(InputError, match="12 of the files"):
                load_data(data, image_size=4)
    assert len(load_data(data, image_size=4).train) == 6


def test_long_unused_entries_go(data):
    load_data(data)
    old = entries()
    os.utime(old[0], (0, 0))
    load_data(data, image_size=4)
    assert set(entries()) & set(old) == {old[1]}


def test_a_cache_that_cannot_be_written_is_done_without(data):
    Path("cache").touch()
    assert len(load_data(data).train) == 6


def test_too_little_room_is_refused_before_decoding(data, monkeypatch):
    monkeypatch.setattr(cache.shutil, "disk_usage", lambda _: shutil._ntuple_diskusage(9, 9, 9))
    with pytest.raises(InputError, match="Set PCANN_CACHE"):
        load_data(data)


def test_worker_processes_give_the_same_pixels_and_failures(data, monkeypatch):
    (data / "train/b/1.png").write_text("no image")
    expected = load_data(data, skip_unreadable=True).train
    shutil.rmtree("cache")
    monkeypatch.setattr(images, "MIN_FILES_FOR_PROCESSES", 5)
    monkeypatch.setattr(images, "CHUNK_BYTES", 600)
    monkeypatch.setattr(images, "CHUNKS_PER_ROUND", 2)
    found = load_data(data, skip_unreadable=True).train
    assert (found.digest, list(found.names)) == (expected.digest, list(expected.names))
    assert [name[-7:] for name in found.names[2:]] == ["a/2.png", "b/0.png", "b/2.png"]


def test_images_are_never_all_in_memory(monkeypatch):
    monkeypatch.setattr(stored, "CHUNK_BYTES", 1 << 20)
    x = np.random.default_rng(0).integers(256, size=(4000, 64, 64, 3), dtype=np.uint8)
    np.savez("large.npz", x=x, y=np.arange(4000) % 2)
    tracemalloc.start()
    train = load_data("large.npz", validation=0.1).train
    assert train.digest
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 2
    rows = [int(name[6:-1]) for name in train.names[[7, 2000]]]
    np.testing.assert_array_equal(train.images[[7, 2000]], x[rows])
