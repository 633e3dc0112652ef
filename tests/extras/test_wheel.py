"""The package as it is installed from a wheel, away from the checkout."""

import json
import subprocess
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not Path(sysconfig.get_path("purelib"), "pcann_tf").is_dir(), reason="no wheel is installed"
)


def pcann(line):
    command = [Path(sysconfig.get_path("scripts"), "pcann"), *line.split()]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done


def test_a_model_is_trained_and_evaluated():
    pcann("train --epochs=3 --arch=fast-8 --out=model")
    pcann("evaluate --model=model --tests=accuracy --out=report")
    tests = json.loads(Path("report/results.json").read_bytes())["tests"]
    assert tests["accuracy"]["tables"]["accuracy"]["rows"][0]["scores"][0]["value"] > 0.9


def test_the_zoo_and_the_presets_are_shipped(run_python):
    code = """
import pcann_tf
from pcann_tf.studies.plan import PRESETS
print("site-packages" in pcann_tf.__file__, "table2" in PRESETS)
print(pcann_tf.zoo.load("cifar100-pcann").output_shape)
"""
    assert run_python("-c", code).stdout == "True True\n(None, 100)\n"
