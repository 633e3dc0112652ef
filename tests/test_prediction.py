import csv
from pathlib import Path

import keras
import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

import pcann_tf
from pcann_tf.errors import InputError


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
    Path("out.csv").write_text("earlier")
    inputs = ["bad.png", colours / "=red()" / "0.png"]
    with pytest.raises(InputError, match=r"bad\.png"):
        pcann_tf.predict(trained.path, inputs, "out.csv")
    assert Path("out.csv").read_text() == "earlier"
    (only,) = pcann_tf.predict(trained.path, inputs, skip_unreadable=True)
    assert (only.path, only.label) == (str(inputs[1]), "=red()")


def test_an_image_is_never_taken_for_the_output(trained, colours):
    with pytest.raises(InputError, match=r"not a \.csv"):
        pcann_tf.predict(trained.path, colours, out=colours / "=red()" / "0.png")
