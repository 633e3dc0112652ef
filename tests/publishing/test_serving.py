"""`pcann export --format=serving`, checked in the ways that TF Serving reads a model."""

import shutil
import subprocess
import time
from pathlib import Path

import grpc
import keras
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format
from PIL import Image
from scipy.special import softmax
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import predict_pb2, prediction_log_pb2, prediction_service_pb2_grpc
from tensorflow_serving.config import model_server_config_pb2

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.publishing import saving

RED = np.full((1, 8, 12, 3), (200, 40, 40), "float32")


@pytest.fixture(scope="module")
def exported(trained, tmp_path_factory):
    return pcann_tf.export(trained.path, out=tmp_path_factory.mktemp("serving") / 'my "é" model')


def request(signature, **inputs):
    message = predict_pb2.PredictRequest()
    message.model_spec.name, message.model_spec.signature_name = "colours-pcann", signature
    for name, values in inputs.items():
        message.inputs[name].CopyFrom(tf.make_tensor_proto(values))
    return message


def answer(folder, messages):
    """What the server does: load into a session, and feed each request by its signature."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        signatures = tf.compat.v1.saved_model.load(session, ["serve"], str(folder)).signature_def
        results = []
        for message in messages:
            signature = signatures[message.model_spec.signature_name]
            feeds = {
                signature.inputs[k].name: tf.make_ndarray(v) for k, v in message.inputs.items()
            }
            results.append(session.run({k: v.name for k, v in signature.outputs.items()}, feeds))
        return results


def test_requests_of_any_size_get_the_keras_model_s_answers(exported, trained, colours):
    pixels = np.random.default_rng(0).uniform(0, 255, (70, 8, 12, 3)).astype("float32")
    files = [path.read_bytes() for path in sorted(colours.glob("*/0.png"))]
    messages = [request("serving_default", images=images) for images in (pixels, RED)]
    many, one, encoded = answer(
        exported.path, [*messages, request("serve_encoded", image_bytes=files)]
    )
    expected = softmax(keras.models.load_model(trained.path)(pixels), axis=1)
    np.testing.assert_allclose(many["probabilities"], expected, atol=1e-5)
    assert one["label"].tolist() == [b"=red()"]
    assert [label.decode() for label in encoded["label"]] == trained.card.classes


def test_another_format_is_refused_by_name(exported):
    Image.new("RGB", (4, 4)).save("a.webp")
    with pytest.raises(tf.errors.InvalidArgumentError, match="Send a JPEG or a PNG"):
        answer(exported.path, [request("serve_encoded", image_bytes=[Path("a.webp").read_bytes()])])


def test_an_older_version_does_not_become_the_latest_by_default(trained):
    first, _ = (shutil.copytree(trained.path, f"saved_models/colours-pcann/{n}") for n in (1, 2))
    for source in (first, trained.path):
        with pytest.raises(InputError, match="would become the latest"):
            pcann_tf.export(source)
    assert pcann_tf.export("saved_models/colours-pcann").path.name == "3"


def test_the_warm_up_requests_run(exported):
    records = tf.data.TFRecordDataset(
        str(exported.path / "assets.extra/tf_serving_warmup_requests")
    )
    logs = map(prediction_log_pb2.PredictionLog.FromString, records.as_numpy_iterator())
    messages = [log.predict_log.request for log in logs]
    assert {m.model_spec.signature_name for m in messages} == {"serving_default", "serve_encoded"}
    assert [len(result["label"]) for result in answer(exported.path, messages)] == [1, 1, 8, 8]


def test_the_config_points_at_the_versions(exported):
    text = (exported.path.parent / "models.config").read_text(encoding="utf-8")
    (entry,) = text_format.Parse(
        text, model_server_config_pb2.ModelServerConfig()
    ).model_config_list.config
    assert (entry.name, entry.model_platform) == ("colours-pcann", "tensorflow")
    assert Path(entry.base_path) / "1" == exported.path


def test_saved_model_cli_runs_it(exported, run_python):
    np.save("red.npy", RED)
    result = run_python(
        *("-m", "tensorflow.python.tools.saved_model_cli", "run", "--dir", exported.path),
        *("--tag_set", "serve", "--signature_def", "serving_default", "--inputs", "images=red.npy"),
    )
    assert "[b'=red()']" in result.stdout, result.stderr


def test_the_graph_holds_no_xla_python_or_random_state():
    parts = [keras.layers.Conv2D(4, 1), keras.layers.Conv2D(4, 3, groups=2)]
    parts += [keras.layers.RandomFlip(), keras.layers.Flatten(), keras.layers.Dropout(0.5)]
    model = keras.Sequential([keras.Input((4, 4, 3)), *parts, keras.layers.Dense(2)])
    saving.save_model(model, ["a", "b"], Path("model"))
    content = Path("model/saved_model.pb").read_bytes()
    graph = saved_model_pb2.SavedModel.FromString(content).meta_graphs[0].graph_def
    nodes = [*graph.node, *(node for f in graph.library.function for node in f.node_def)]
    kinds = {node.op for node in nodes}
    assert "Conv2D" in kinds
    assert [
        kind for kind in kinds if any(w in kind for w in ("Xla", "PyFunc", "Random", "Var"))
    ] == []
    assert not any(item.attr["_XlaMustCompile"].b for item in (*nodes, *graph.library.function))


def test_a_version_appears_whole_and_replaces_nothing(trained, monkeypatch):
    Path("out/3").mkdir(parents=True)
    Path("out/models.config").write_text("mine")
    with monkeypatch.context() as patch:
        patch.setattr(saving, "save_model", lambda *_: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            pcann_tf.export(trained.path, out="out")
    assert pcann_tf.export(trained.path, out="out").path == Path("out/4")
    assert sorted(item.name for item in Path("out").iterdir()) == ["3", "4", "models.config"]
    assert Path("out/models.config").read_text() == "mine"
    assert pcann_tf.zoo.find("out").load().count_params() == trained.card.params
    with pytest.raises(InputError, match="numbered versions"):
        pcann_tf.export(trained.path, out="out/4")


@pytest.mark.skipif(
    not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on PATH"
)
def test_the_real_server_answers(exported, colours, tmp_path):
    socket, config = tmp_path / "grpc", exported.path.parent / "models.config"
    flags = ("--port=0", f"--grpc_socket_path={socket}", f"--model_config_file={config}")
    with subprocess.Popen(["tensorflow_model_server", *flags]) as server:
        try:
            deadline = time.monotonic() + 60
            while not socket.exists() and server.poll() is None and time.monotonic() < deadline:
                time.sleep(0.2)
            stub = prediction_service_pb2_grpc.PredictionServiceStub(
                grpc.insecure_channel(f"unix:{socket}")
            )
            for message in (
                request("serving_default", images=RED),
                request("serve_encoded", image_bytes=[(colours / "=red()/0.png").read_bytes()]),
            ):
                reply = stub.Predict(message, timeout=30, wait_for_ready=True)
                assert list(reply.outputs["label"].string_val) == [b"=red()"]
        finally:
            server.terminate()
