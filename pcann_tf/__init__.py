"""Population-coding networks for Keras 3 on TensorFlow.

Names are imported on first use, so that `import pcann_tf` does not start TensorFlow.
"""

import importlib
from typing import Any

__version__ = "0.2.0"

_FUNCTIONS = {
    "group": "grouping.transforms",
    "mask": "grouping.transforms",
    "split": "grouping.transforms",
    "class_groups": "grouping.trees",
    "branches": "grouping.trees",
    "trunk": "grouping.trees",
    "with_learning_rule": "training.predictive_coding",
    "with_cosine_classifier": "models.cosine",
    "load_data": "data.loading",
    "train": "training.command",
    "predict": "prediction",
    "evaluate": "evaluation.command",
    "explain": "evaluation.command",
    "incremental": "protocols.command",
    "fewshot": "protocols.command",
    "study": "studies.command",
    "publish": "publishing.publish",
    "export": "publishing.export",
}
_MODULES = ("layers", "regularizers", "losses", "models", "zoo")
__all__ = [*_FUNCTIONS, *_MODULES]


def __getattr__(name: str) -> Any:
    if name in _FUNCTIONS:
        return getattr(importlib.import_module(f"{__name__}.{_FUNCTIONS[name]}"), name)
    if name in _MODULES:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
