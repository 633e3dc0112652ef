import shutil
from pathlib import Path

import keras
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter

import pcann_tf
from pcann_tf.cli.main import main
from pcann_tf.errors import InputError

PIXELS = np.random.default_rng(0).integers(256, size=(5, 8, 12, 3)).astype("float32")


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return pcann_tf.export(trained.path, "litert", tmp_path_factory.mktemp("litert"))


def test_a_float32_file_runs_in_litert_alone_with_keras_s_answers(exported, trained):
    assert exported.path.name == "colours-pcann.tflite"
    logits = Interpreter(str(exported.path)).get_signature_runner()(images=PIXELS)["logits"]
    np.testing.assert_allclose(logits, keras.models.load_model(trained.path)(PIXELS), atol=1e-4)


def test_predict_runs_a_moved_file_without_tensorflow(exported, trained, colours, run_python):
    shutil.copy(exported.path, "moved")
    result = run_python("-X", "importtime", "-m", "pcann_tf", "predict", "--model=moved", colours)
    assert " tensorflow\n" not in result.stderr
    assert [line for line in result.stderr.splitlines() if "import time" not in line] == []
    found = [float(line.rpartition(",")[2]) for line in result.stdout.splitlines()[1:]]
    expected = [item.probability for item in pcann_tf.predict(trained.path, colours)]
    assert found == pytest.approx(expected, abs=1e-5)


def test_int8_is_scored_by_class_name_on_data_of_another_size(trained, make_folders, capfd):
    make_folders(Path("two"), count=20, size=(20, 20))
    shutil.rmtree("two/<b>green")
    flags = [f"--model={trained.path}", "--format=litert", "--int8", "--data=two", "--out=q.tflite"]
    assert main(["export", *flags]) == 0
    assert tuple(capfd.readouterr()) == (
        "Exported q.tflite\n"
        "Accuracy on 8 test images: 100.00%, against 100.00% in Keras (0.00 points lost)\n",
        "",
    )
    kernels = [t for t in Interpreter("q.tflite").get_tensor_details() if len(t["shape"]) == 4]
    assert sum(tensor["dtype"] != np.int8 for tensor in kernels) == 1  # the input
    assert {item.label for item in pcann_tf.predict("q.tflite", "two/=red()")} == {"=red()"}


def test_data_with_other_classes_is_refused(trained):
    with pytest.raises(InputError, match="classes that the model colours-pcann lacks"):
        pcann_tf.export(trained.path, "litert", int8=True, data="digits")


def test_a_file_is_never_replaced_or_taken_for_a_keras_model(exported, trained):
    with pytest.raises(InputError, match="never replaces"):
        pcann_tf.export(trained.path, "litert", exported.path)
    with pytest.raises(InputError, match="is a LiteRT file"):
        pcann_tf.export(exported.path)


@pytest.mark.parametrize(
    ("damage", "message"),
    [(lambda b: b[:5000], "cut short"), (lambda b: b[:999] + b"?!" + b[1001:], "checksum")],
)
def test_a_damaged_file_is_refused(exported, colours, damage, message):
    Path("bad.tflite").write_bytes(damage(exported.path.read_bytes()))
    with pytest.raises(InputError, match=message):
        pcann_tf.predict("bad.tflite", colours)
