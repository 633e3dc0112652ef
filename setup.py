import re
from pathlib import Path

from setuptools import find_packages, setup

ROOT = Path(__file__).parent
(VERSION,) = re.findall(r'__version__ = "(.+)"', (ROOT / "pcann_tf" / "__init__.py").read_text())

setup(
    name="pcann_tf",
    version=VERSION,
    description="Population-coding networks for Keras 3 on TensorFlow",
    long_description=(ROOT / "README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.14",
    packages=[*find_packages(include=["pcann_tf*"]), "pcann_tf.bundled_zoo"],
    package_dir={"pcann_tf": "pcann_tf", "pcann_tf.bundled_zoo": "zoo"},
    package_data={
        "pcann_tf.bundled_zoo": ["*/*/*"],
        "pcann_tf.report": ["*.html"],
        "pcann_tf.studies": ["presets/*.toml"],
    },
    install_requires=[
        "absl-py>=2.1",
        "ai-edge-litert>=2.4",
        "charset-normalizer>=3.3",
        "filelock>=3.14",
        "huggingface-hub>=1",
        "jinja2>=3.1",
        "joblib>=1.5",
        "keras>=3.15",
        "matplotlib>=3.8",
        "numpy>=2.3,<2.6",  # TensorFlow 2.22 does not import on 2.6
        "opencv-python-headless>=4.10",  # which tf-explain needs, and does not declare
        "pillow>=11.3",
        "platformdirs>=4",
        "rich>=13.7",
        "scikit-learn>=1.5",
        "scipy>=1.13",
        "tensorflow>=2.22",
        "tensorflow-serving-api>=2.21",
        "tf-explain>=0.3.1",
    ],
    extras_require={
        "dev": ["hypothesis", "mypy", "pytest", "pytest-xdist", "ray", "ruff"],
        "ray": ["ray>=2.50"],
        # Earlier releases look for Google Cloud storage by default. It imports, but does not
        # declare, importlib-resources.
        "tfds": ["importlib-resources", "tensorflow-datasets>=4.9.10"],
        # Neither keras-cv 0.9 nor keras-hub 0.32 imports on Keras 3.16.
        "cv": ["keras<3.16", "keras-cv>=0.9"],
        # With httpcore2 2.19, fetching a preset can fail with "timeout is too large".
        "hub": ["httpcore2<2.19", "keras<3.16", "keras-hub>=0.32", "safetensors"],
    },
    entry_points={"console_scripts": ["pcann = pcann_tf.cli.main:main"]},
)
