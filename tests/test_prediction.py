import csv
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

import pcann_tf
from pcann_tf.errors import InputError

EARLIER = "path,label,probability\nold.png,cat,0.5\n"


def test_folders_get_their_labels_and_the_model_s_probability(trained, colours):
    predictions = pcann_tf.predict(trained.path, colours)
    assert len(predictions) == 60
    assert [item.label for item in predictions] == [Path(p.path).parent.name for p in predictions]
    pixels = np.asarray(Image.open(predictions[0].path), "float32")[None]
    expected = softmax(keras.models.load_model(trained.path)(pixels)).max()
    assert predictions[0].probability == pytest.approx(expected, abs=1e-5)


def test_the_csv_keeps_names_as_text(trained):
    Image.new("RGB", (300, 200), (200, 40, 40)).save('=a,"b".jpg')
    Image.new("RGB", (3, 2), (40, 40, 200)).save("é.png")
    pcann_tf.predict(trained.path, ['=a,"b".jpg', "é.png"], out="new/out.csv")
    with open("new/out.csv", encoding="utf-8", newline="") as file:
        rows = list(csv.reader(file))
    assert rows[0] == ["path", "label", "probability"]
    assert [row[:2] for row in rows[1:]] == [['./=a,"b".jpg', "'=red()"], ["é.png", "blé $x^$"]]


def test_a_bad_file_is_named_and_the_last_output_is_kept(trained, colours):
    Path("bad.png").write_text("no image")
    Path("out.csv").write_text(EARLIER)
    inputs = ["bad.png", colours / "=red()" / "0.png"]
    with pytest.raises(InputError, match=r"bad\.png"):
        pcann_tf.predict(trained.path, inputs, "out.csv")
    assert Path("out.csv").read_text() == EARLIER
    (only,) = pcann_tf.predict(trained.path, inputs, skip_unreadable=True)
    assert (only.path, only.label) == (str(inputs[1]), "=red()")


def test_an_image_is_never_taken_for_the_output(trained, colours):
    with pytest.raises(InputError, match="holds no predictions"):
        pcann_tf.predict(trained.path, colours, out=colours / "=red()" / "0.png")


@pytest.mark.parametrize(
    "text", ["path,label\na.png,cat\n", "\nmine", "path,label,probability,notes"]
)
def test_a_user_s_own_table_is_never_replaced(trained, colours, text):
    Path("labels.csv").write_text(text)
    with pytest.raises(InputError, match="holds no predictions"):
        pcann_tf.predict(trained.path, colours, out="labels.csv")
    assert Path("labels.csv").read_text() == text


@pytest.mark.parametrize("text", ["", EARLIER])
def test_earlier_predictions_are_replaced(trained, colours, text):
    Path("labels.csv").write_text(text)
    pcann_tf.predict(trained.path, colours / "=red()" / "0.png", out="labels.csv")
    assert Path("labels.csv").read_text(encoding="utf-8").splitlines()[1].split(",")[1] == "'=red()"


def test_mistakes_name_their_cure(trained):
    Path("saved_models/photos-pcann").mkdir(parents=True)
    for name in ("mine.keras", "IMG.HEIC"):
        Path(name).write_text("x")
    mistakes = {
        "Did you mean 'saved_models/photos-pcann'": ("photos-pcann", "IMG.HEIC"),
        "mine.keras has no card.*--arch": ("mine.keras", "IMG.HEIC"),
        "got a Sequential.*--arch": (keras.Sequential(), "IMG.HEIC"),
        "convert HEIC": (trained.path, "IMG.HEIC"),
    }
    for message, arguments in mistakes.items():
        with pytest.raises(InputError, match=message):
            pcann_tf.predict(*arguments)
    with pytest.raises(InputError, match="Did you mean 'saved_models'"):
        pcann_tf.predict(trained.path, data="saved_model")


def test_data_s_test_images_are_the_run_s_own_hold_out(trained, colours):
    predictions = pcann_tf.predict(trained.path, data=colours)
    assert [item.path for item in predictions] == pcann_tf.load_data(colours).test.names.tolist()
    assert [item.label for item in predictions] == [Path(p.path).parent.name for p in predictions]


def test_arrays_of_another_size_are_labelled_by_row(trained):
    x = np.array([(200, 40, 40), (40, 200, 40)], np.uint8)[:, None, None].repeat(5, 1).repeat(5, 2)
    predictions = pcann_tf.predict(trained.path, data=((x, [0, 1]), (x, [0, 1])))
    assert [(p.path, p.label) for p in predictions] == [
        ("test[0]", "=red()"),
        ("test[1]", "<b>green"),
    ]


def test_the_table_of_labels_is_never_taken_for_the_output(trained):
    Path("labels.csv").write_text("mine")
    with pytest.raises(InputError, match="part of the data"):
        pcann_tf.predict(trained.path, data="labels.csv", out="./labels.csv")
