from pathlib import Path

import pytest
from PIL import Image

from pcann_tf.data.layouts.tables import read_table
from pcann_tf.data.loading import load_data
from pcann_tf.errors import InputError

FILES = ("a 1.png", "e\u0301te\u0301.JPG", "c.png")
CLEAN = "path,label\nimg/a 1.png,café\nimg/été.JPG,thé vert\nimg/c.png,café\n"
EXPECTED = {"a 1.png": "café", "c.png": "café", FILES[1]: "thé vert"}


@pytest.fixture(autouse=True)
def _images(_isolated):
    Path("set/img").mkdir(parents=True)
    for number, name in enumerate(FILES):
        Image.new("RGB", (4, 4), (number * 99, 0, 0)).save(f"set/img/{name}")


def read(content, label=None, part="train"):
    Path("set/labels.csv").write_bytes(content.encode() if isinstance(content, str) else content)
    files = read_table(Path("set/labels.csv"), label).parts[part]
    return {Path(path).name: name for path, name in zip(files.paths, files.labels, strict=True)}


def each_row(pattern):
    return "".join(pattern.format(*row.split(",")) + "\n" for row in CLEAN.splitlines())


VARIANTS = {
    "clean": CLEAN,
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "windows": CLEAN.replace("\n", "\r\n").replace("/", "\\").encode("cp1252"),
    "unicode text": CLEAN.replace(",", "\t").encode("utf-16"),
    "old mac": CLEAN.replace("\n", "\r"),
    "semicolons": "sep=;\n" + CLEAN.replace(",", ";"),
    "title and blank rows": "My photos,\n,\n" + CLEAN.replace("\n", "\n\n") + ",,\n",
    "no headings": CLEAN.partition("\n")[2],
    "other headings": CLEAN.replace("path,label", "Datei,Sorte"),
    "repeated headings and rows": CLEAN + CLEAN,
    "quotes and spaces": each_row(' "{} ", "{}"'),
    "swapped, with a margin": each_row(",{1},{0},"),
    "more columns": each_row("{0},x,{1}").replace("label", " Label "),
    "an index": ",file,kind\n" + each_row("7,{},{}").partition("\n")[2],
    "names alone": CLEAN.replace("img/", ""),
    "identifiers": "id,breed\na 1,café\nété,thé  vert\nc,café",
    "other case": CLEAN.replace("img/c.png", "./IMG/C.PNG"),
}


@pytest.mark.parametrize("kind", VARIANTS)
def test_a_table_as_people_save_it(kind):
    assert read(VARIANTS[kind]) == EXPECTED


def test_numbers_splits_and_a_chosen_column():
    text = "file;age;size;Split\nimg/a 1.png;10,0;S;Train\nimg/c.png;2;M;train\nété.JPG;2.0;S;TEST"
    assert read(text, "Size", "test") == {FILES[1]: "S"}
    for data in ("set/labels.csv", "set"):
        dataset = load_data(data, label="age")
        assert dataset.classes == ("2", "10")
        assert (dataset.train.labels.tolist(), dataset.test.labels.tolist()) == ([1, 0], [0])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows"),
        ("img/c.png\nimg/a 1.png", "needs two columns"),
        ("path,age,size\nimg/c.png,1,S", "with --label: age, size"),
        (CLEAN + "img/d.png,", "Line 5 .* no label"),
        (CLEAN + ",café", "Line 5 .* no path"),
        (CLEAN + "img/d.png,Café", "Line 5 .* 'Café', and another has 'café'"),
        (CLEAN + "img/d.png,ca\u200bfé", "Line 5 .* and another has 'café'"),
        (CLEAN + "c.png,thé vert", "Line 5 .* c.png again"),
        (CLEAN + "img/d.png,thé, noir", "Line 5 .* more cells"),
        ("path,label,split\nimg/c.png,a,fold1", "Line 2 .* 'fold1'"),
    ],
)
def test_what_is_ambiguous_is_named(text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_a_name_that_fits_two_files_is_refused():
    Path("set/other").mkdir()
    Path("set/other/c.png").touch()
    with pytest.raises(InputError, match=r"Line 4 .* could mean"):
        read(VARIANTS["names alone"])


def test_missing_files_are_all_listed():
    read(CLEAN + "img/d.png,café\nother/c.png,café")
    with pytest.raises(InputError, match=r"2 of the files.*img/d\.png.*other/c\.png"):
        load_data("set/labels.csv")
