import mmap
import re
from pathlib import Path

import numpy as np
import pytest

from pcann_tf import runtime


def page_flags(array):
    mappings = re.findall(
        r"^(\w+)-(\w+) .*?^VmFlags:(.*?)$", Path("/proc/self/smaps").read_text(), re.M | re.S
    )
    (flags,) = (
        flags
        for start, end, flags in mappings
        if int(start, 16) <= array.ctypes.data < int(end, 16)
    )
    return flags.split()


@pytest.mark.skipif(
    not Path("/sys/kernel/mm/transparent_hugepage").exists(), reason="needs Linux's huge pages"
)
def test_huge_pages_are_asked_for_behind_an_array_that_starts_inside_a_page():
    array = np.frombuffer(mmap.mmap(-1, 2**22), np.uint8)[100:]
    array[:] = 7
    assert "hg" not in page_flags(array)
    runtime.favour_huge_pages(array)
    assert "hg" in page_flags(array)
    assert "hg" in page_flags(array[-1:])
    assert (array == 7).all()


@pytest.mark.parametrize(
    ("table", "name"),
    [
        (
            {"model name": "AMD EPYC", "cpu family": "23", "model": "1"},
            "AMD EPYC (family 23, model 1)",
        ),
        ({"model name": "ARMv8 Processor"}, "ARMv8 Processor"),
        ({}, "arm64"),
    ],
)
def test_processors_of_one_name_are_told_apart(monkeypatch, table, name):
    monkeypatch.setattr(runtime, "_processor", lambda: table)
    monkeypatch.setattr(runtime.platform, "machine", lambda: "arm64")
    assert runtime.describe_hardware()["cpu"] == name
