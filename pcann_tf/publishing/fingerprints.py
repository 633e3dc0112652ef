"""`trained_on.npy`: a short hash of each training image, by which evaluation knows them again."""

import shutil
from pathlib import Path

import numpy as np

from pcann_tf.data.dataset import Examples
from pcann_tf.errors import InputError, first_line

# The card's format version covers this file.
FILE_NAME = "trained_on.npy"


def of(examples: Examples) -> np.ndarray:
    return examples.picture_hashes().astype("S8").view("<u8")


def write(folder: Path, examples: Examples) -> None:
    np.save(folder / FILE_NAME, np.unique(of(examples)))


def read(folder: Path) -> np.ndarray | None:
    path = folder / FILE_NAME
    try:
        return np.load(path) if path.exists() else None
    except (ValueError, EOFError) as error:
        raise InputError(f"{path} is damaged: {first_line(error)}") from error


def copy(source: Path, target: Path) -> None:
    if (source / FILE_NAME).exists():
        shutil.copyfile(source / FILE_NAME, target / FILE_NAME)
