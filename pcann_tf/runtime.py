"""Starting TensorFlow quietly and well set, and describing the machine that it runs on."""

import ctypes
import importlib
import mmap
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pcann_tf
from pcann_tf.errors import InputError, first_line

# Python's `mmap` has this constant only if it was built with recent Linux headers.
MADV_HUGEPAGE = 14


@contextmanager
def quiet_libraries() -> Iterator[None]:
    """Drop the notices that C++ code writes before, or regardless of, any log level."""
    if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") != "3":
        yield
        return
    sys.stderr.flush()
    stderr = os.dup(2)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 2)
        try:
            yield
        finally:
            sys.stderr.flush()
            os.dup2(stderr, 2)
            os.close(stderr)


def favour_large_batches() -> None:
    """Turn oneDNN on, before TensorFlow starts, in a process that runs only our own batches.

    It is off by default on AVX2 processors. There it speeds training and prediction by a quarter,
    but convolves a batch of one image several hundred times more slowly.
    """
    if platform.machine().lower() in ("x86_64", "amd64") and "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")


def favour_huge_pages(array: Any) -> None:
    """Ask Linux for huge pages behind a NumPy array's memory. It is only advice."""
    if sys.platform == "linux":
        offset = array.ctypes.data % mmap.PAGESIZE
        start, length = array.ctypes.data - offset, array.nbytes + offset
        ctypes.CDLL(None).madvise(ctypes.c_void_p(start), ctypes.c_size_t(length), MADV_HUGEPAGE)


def start_tensorflow() -> None:
    """Import TensorFlow, unless the program has."""
    if "tensorflow" in sys.modules:
        return
    os.environ["KERAS_BACKEND"] = "tensorflow"
    is_quiet = os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3"
    with quiet_libraries():
        tf = importlib.import_module("tensorflow")
        if is_quiet:
            tf.get_logger().setLevel("ERROR")
            # XLA announces its first compilation.
            tf.function(lambda x: x + 1, jit_compile=True, autograph=False)(tf.zeros(1))


def import_extra(module: str, extra: str, needed_for: str) -> Any:
    start_tensorflow()
    try:
        with quiet_libraries():
            return importlib.import_module(module)
    except (ImportError, AttributeError) as error:  # the latter, beside too new a Keras
        raise InputError(
            f"{needed_for} needs the {extra} extra. In a checkout of pcann_tf, run: pip install "
            f"'.[{extra}]' ({first_line(error)})"
        ) from error


def _processor() -> dict[str, str]:
    """The fields of Linux's processor table; other systems have none."""
    table = Path("/proc/cpuinfo")
    lines = table.read_text().splitlines() if table.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def _processor_name(cpu: dict[str, str]) -> str:
    """Virtual machines give one name to processors of very different speeds, so add the numbers."""
    name = cpu.get("model name", platform.machine())
    if "cpu family" in cpu and "model" in cpu:
        return f"{name} (family {cpu['cpu family']}, model {cpu['model']})"
    return name


def describe_hardware() -> dict[str, Any]:
    """The processor, the GPU if there is one, and whether they gain from bfloat16."""
    import tensorflow as tf

    cpu = _processor()
    flags = cpu.get("flags", "").split()
    gpus = [
        tf.config.experimental.get_device_details(g) for g in tf.config.get_visible_devices("GPU")
    ]
    if gpus:
        fast_bfloat16 = gpus[0].get("compute_capability", (0, 0)) >= (8, 0)
    else:
        # AVX-512's bfloat16 gains less than Winograd's algorithm does in float32.
        fast_bfloat16 = "amx_bf16" in flags
    return {
        "cpu": _processor_name(cpu),
        "cores": os.cpu_count(),
        "vector_instructions": [
            flag for flag in ("avx2", "avx512f", "avx512_bf16", "amx_bf16") if flag in flags
        ],
        "gpu": gpus[0].get("device_name", "unknown") if gpus else None,
        "fast_bfloat16": fast_bfloat16,
    }


def library_versions() -> dict[str, str]:
    names = ("tensorflow", "keras", "numpy", "PIL")
    versions = {name: importlib.import_module(name).__version__ for name in names}
    return {"python": platform.python_version(), "pcann_tf": pcann_tf.__version__} | versions
