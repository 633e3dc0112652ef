"""Arrays, in memory and in `.npz` and IDX files."""

import gzip
import struct
from pathlib import Path

import keras
import numpy as np
import pytest
import tensorflow as tf

import pcann_tf
from pcann_tf import load_data
from pcann_tf.errors import InputError

X = np.random.default_rng(0).integers(256, size=(12, 5, 6, 3), dtype=np.uint8)
GREY = X[..., 0]
Y = np.array([2, 10, 0] * 4)


def assert_holds(dataset, x=X):
    assert dataset.classes == ("0", "2", "10")
    for part, rows in ((dataset.train, slice(9)), (dataset.test, slice(9, None))):
        np.testing.assert_array_equal(np.squeeze(part.images), x[rows])
        assert [int(dataset.classes[n]) for n in part.labels] == Y[rows].tolist()


@pytest.mark.parametrize(
    ("x", "y"),
    [
        (X, Y),
        (X / 255, Y[:, None].astype(float)),
        (X.astype("float32"), np.eye(11)[Y]),
        (X.astype("uint16") * 257, Y.astype(str)),
        (X.transpose(0, 3, 1, 2), Y.astype(bytes)),
        (np.asfortranarray(X), Y.tolist()),
        (np.concatenate([X, np.full_like(X[..., :1], 255)], -1), Y),
    ],
)
def test_forms_of_arrays(x, y):
    assert_holds(load_data(((x[:9], y[:9]), (x[9:], y[9:]))))
    assert_holds(load_data({"train": (list(x[:9]), y[:9]), "val": (x[9:], y[9:])}))
    train = np.asfortranarray(x[:9]) if np.isfortran(x) else x[:9]
    np.savez_compressed(
        "data.npz", X_train=train, y_train=y[:9], test_images=x[9:], test_labels=y[9:]
    )
    assert_holds(load_data("data.npz"))


def test_class_numbers_take_names():
    names = ["z", "y", "x"]
    np.savez("data.npz", images=X, labels=Y % 3, class_names=names)
    for dataset in (load_data("data.npz"), load_data((X, Y % 3), classes=names)):
        assert dataset.classes == ("z", "y", "x")
        np.testing.assert_array_equal(
            dataset.test.labels, [Y[int(n[6:-1])] % 3 for n in dataset.test.names]
        )


def test_a_tf_dataset_is_the_same_however_it_is_batched_or_shuffled():
    pairs = tf.data.Dataset.from_tensor_slices((X, Y))
    records = pairs.map(lambda x, y: {"image": x / 255, "label": tf.one_hot(y, 11)})
    forms = (pairs, pairs.shuffle(12).batch(5), records.shuffle(12))
    assert len({(data.train.digest, data.test.digest) for data in map(load_data, forms)}) == 1
    dataset = load_data(pairs)
    found = {
        (image.tobytes(), int(dataset.classes[number]))
        for part in dataset.parts.values()
        for image, number in zip(part.images, part.labels, strict=True)
    }
    assert found == {(x.tobytes(), y) for x, y in zip(X, Y, strict=True)}


def test_keras_s_folder_data_sets_are_matched_by_name_and_train(make_folders):
    def read(folder):
        return keras.utils.image_dataset_from_directory(folder, image_size=(8, 12), verbose=False)

    data = read(make_folders(Path("train"), "abc")), read(make_folders(Path("test"), "ac", 2))
    assert load_data(data).test.labels.tolist() == [0, 0, 2, 2]
    card = pcann_tf.train(data, arch="fast-2", epochs=1, method="baseline", quiet=True).card
    assert (card.name, card.classes) == ("arrays-baseline", ["a", "b", "c"])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (X, "data must be a path"),
        ((X, Y[:5]), "12 images but 5 labels"),
        ((X.reshape(12, -1), Y), r"each of these has the shape \(90,\)"),
        ((X - 127.5, Y), "run from -127.5"),
        ((X * np.nan, Y), "not finite"),
        ((X, Y + 0.5), "one label"),
        ((X, np.ones((12, 3))), "one label"),
        ((X, Y * 0), "one class, '0'"),
        (((X, Y), (X, Y + 1)), "training lacks"),
        (tf.data.Dataset.from_tensor_slices((X, Y)).repeat(), "never ends"),
        (tf.data.Dataset.from_tensor_slices(X), "image, label"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(InputError, match=message):
        load_data(data)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"pictures": X, "kinds": Y}, "Cannot tell which array"),
        ({"x": X, "y": Y, "x_test": X}, "the test labels"),
        ({"x": X, "y": Y.astype(object)}, "pickled"),
    ],
)
def test_npz_refusals(arrays, message):
    np.savez("data.npz", **arrays)
    with pytest.raises(InputError, match=message):
        load_data("data.npz")


def write_idx(ending="-ubyte", pack=bytes, family=""):
    Path("idx").mkdir(exist_ok=True)
    for prefix, rows in ((f"{family}train", slice(9)), (f"{family}t10k", slice(9, None))):
        for name, array in (("images-idx3", GREY[rows]), ("labels-idx1", Y[rows].astype("u1"))):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            Path(f"idx/{prefix}-{name}{ending}").write_bytes(pack(header + array.tobytes()))


@pytest.mark.parametrize(
    ("ending", "pack"), [("-ubyte", bytes), ("-ubyte.gz", gzip.compress), ("-ubyte.gz", bytes)]
)
def test_idx(ending, pack):
    write_idx(ending, pack)
    assert_holds(load_data("idx"), GREY)
    write_idx(ending, pack, family="other-")
    assert_holds(load_data(f"idx/other-train-images-idx3{ending}"), GREY)
    with pytest.raises(InputError, match="several data sets"):
        load_data("idx")


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_files_that_are_cut_short(pack):
    write_idx(pack=pack)
    np.savez("data.npz", x=X, y=Y)
    for data, path in (("idx", "idx/train-images-idx3-ubyte"), ("data.npz", "data.npz")):
        Path(path).write_bytes(Path(path).read_bytes()[:-30])
        with pytest.raises(InputError, match=f"{path} is damaged or cut short"):
            load_data(data)


def test_real_mnist(reference_data):
    test = load_data(reference_data / "mnist").test
    assert test.images.shape == (10_000, 28, 28, 1)
    assert test.labels[:10].tolist() == [7, 2, 1, 0, 4, 1, 4, 9, 5, 9]
    assert np.mean(test.images) / 255 == pytest.approx(0.1325, abs=1e-4)
