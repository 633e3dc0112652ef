import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from PIL import Image

import pcann_tf
from pcann_tf.errors import InputError
from pcann_tf.runtime import start_tensorflow

start_tensorflow()
settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")

# Names that a page, a spreadsheet or Markdown would act on if they were not kept as text.
COLOURS = {"=red()": (200, 40, 40), "<b>green": (40, 200, 40), "blé $x^$": (40, 40, 200)}


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PCANN_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PCANN_ZOO", raising=False)


@pytest.fixture(scope="session")
def reference_data():
    if "PCANN_TEST_DATA" not in os.environ:
        pytest.skip("PCANN_TEST_DATA is not set to a folder of reference data sets")
    return Path(os.environ["PCANN_TEST_DATA"])


@pytest.fixture(scope="session")
def make_folders():
    """Writes class folders of noisy pictures, each class in a colour of its own."""

    def make(root, classes=tuple(COLOURS), count=10, size=(8, 12), seed=0):
        rng = np.random.default_rng(seed)
        for name, colour in zip(classes, [*COLOURS.values()] * len(classes), strict=False):
            (root / name).mkdir(parents=True)
            for index in range(count):
                pixels = np.array(colour) + rng.integers(-40, 40, (*size, 3))
                Image.fromarray(pixels.astype(np.uint8)).save(root / name / f"{index}.png")
        return root

    return make


@pytest.fixture(scope="session")
def colours(tmp_path_factory, make_folders):
    return make_folders(tmp_path_factory.mktemp("data") / "colours", count=20)


@pytest.fixture(scope="session")
def trained(tmp_path_factory, colours):
    """One small PC-ANN, for every test that only reads it."""
    root = tmp_path_factory.mktemp("trained")
    options = {"arch": "fast-4", "epochs": 10, "validation": 0.2, "quiet": True}
    return pcann_tf.train(colours, out=root / "model", tensorboard=root / "logs", **options)


@pytest.fixture(scope="session")
def run_python():
    def run(*arguments):
        command = [sys.executable, *map(str, arguments)]
        return subprocess.run(command, capture_output=True, text=True, timeout=240, check=False)

    return run


@pytest.fixture(scope="session")
def stylizer(_own_cache):
    from pcann_tf.style import adain, encoder

    try:
        encoder.fetch()
    except InputError as error:
        if not type(error.__cause__).__module__.startswith(("httpx", "huggingface_hub")):
            raise
        pytest.skip(str(error).splitlines()[0])
    return adain.Stylizer()
