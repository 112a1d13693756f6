"""However source is saved and laid out, the verdict and its position are the same."""

import pytest

from mathflow.check.syntax import source
from tests.cli.samples import BAD, CLASH, HEADER, program, write

FORMS = {
    "crlf": BAD.replace("\n", "\r\n").encode(),
    "cr": BAD.replace("\n", "\r").encode(),
    "bom": BAD.encode("utf-8-sig"),
    "no final newline": BAD.rstrip().encode(),
    "form feed": BAD.replace("\n\n", "\n\f\n").encode(),
    "line separator": BAD.replace("\n\n", "\n# \u2028\x85\n").encode(),
    "cookie": BAD.replace(" as tf", " as tf  # é").replace("import mathflow as mf\n", "")
    .replace("import tensorflow", "# coding: latin-1\nimport mathflow as mf, tensorflow")
    .encode("latin-1"),
    "non-ascii names": BAD.replace("hidden", "скрыто").encode(),
    "normalised names": BAD.replace("hidden =", "hiddeϕ =").replace("hidden", "hiddeφ").encode(),
    "quoted": BAD.replace("Float32[B, 2]", '"Float32[B, 2]"').encode(),
    "postponed": ("from __future__ import annotations; " + BAD).encode(),
    "type checking": (
        "from __future__ import annotations; import typing; "
        + BAD.replace("from mathflow", "if typing.TYPE_CHECKING: from mathflow")
    ).encode(),
    "star import": BAD.replace("Float32, Int32", "*").encode(),
}  # fmt: skip
WRONG = "def f({}x: Float32[B, 3]):\n{}    return x @ x\n"
PLACES = {
    "factory": "def make(n):\n    @mf.model\n    " + WRONG.format("", "    ") + "    return f",
    "conditional": "if input():\n    @mf.model\n    " + WRONG.format("", "    "),
    "dead branch": "if False:\n    @mf.model\n    " + WRONG.format("", "    "),
    "main guard": "if __name__ == '__main__':\n    @mf.model\n    " + WRONG.format("", "    "),
    "try": "try:\n    @mf.model\n    " + WRONG.format("", "    ") + "finally:\n    pass",
    "under another": "import timing\n@timing.timed\n@mf.model(jit=True)\n" + WRONG.format("", ""),
    "over another": "import timing\n@mf.model\n@timing.timed\n" + WRONG.format("", ""),
    "by a call": WRONG.format("", "") + "g = mf.model(f)",
    "alias": "from mathflow import model as checked\n@checked\n" + WRONG.format("", ""),
    "static": "class A:\n    @staticmethod\n    @mf.model\n    " + WRONG.format("", "    "),
    "class": "class A:\n    @classmethod\n    @mf.model\n    " + WRONG.format("cls, ", "    "),
    "inner class": "class A:\n  class Inner:\n    @mf.model\n    " + WRONG.format("self, ", "    "),
    "async factory": "async def make():\n    @mf.model\n    " + WRONG.format("", "    "),
}
SIZES = "from mathflow import Dim\nB = Dim('B')\nWIDTH = 3\n"
LAYOUTS = {
    "relative": ("from .sizes import WIDTH", {"app/__init__.py": "", "app/sizes.py": SIZES}),
    "parent": ("from ..sizes import WIDTH", {"app/__init__.py": "", "sizes.py": SIZES}),
    "absolute": ("from app.sizes import WIDTH", {"app/__init__.py": "", "app/sizes.py": SIZES}),
    "namespace": (
        "import app.deep.sizes\nWIDTH = app.deep.sizes.WIDTH",
        {"app/deep/sizes.py": SIZES},
    ),
    "src layout": ("from lib import sizes\nWIDTH = sizes.WIDTH", {"src/lib/sizes.py": SIZES}),
    "re-export": (
        "from app import WIDTH",
        {"app/__init__.py": "from .sizes import *\nfrom .net import f", "app/sizes.py": SIZES},
    ),
    "cycle": ("from .other import WIDTH", {"app/other.py": "from .net import *\n" + SIZES}),
    "star cycle": ("from .other import *", {"app/other.py": "from .net import *\n" + SIZES}),
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_saving(mathflow, form):
    (found,) = mathflow("check", write("net.py", FORMS[form]), "--format", "json").records
    place = [found[key] for key in ("line", "column", "end_line", "end_column")]
    assert (found["message"], place) == (CLASH, [10, 25, 10, 35])


def test_columns_count_characters_and_carets_follow_what_is_shown(mathflow):
    write("net.py", HEADER + "@mf.model\ndef f(x: Float32[3]):\n\t行列 = 'é'; return (x @\n'ü')\n")
    (found,) = mathflow("check", "net.py", "--format", "json").records
    assert (found["column"], found["end_line"], found["end_column"]) == (19, 8, 3)
    assert "\n  | " + " " * 24 + "^^^\n" in mathflow("check", "net.py").out


@pytest.mark.parametrize("place", PLACES)
def test_a_model_is_found_wherever_it_is_defined(mathflow, place):
    (found,) = mathflow("check", program(PLACES[place]), "--format", "json").records
    assert found["message"].startswith("cannot multiply [B, 3] by [B, 3]")


@pytest.mark.parametrize("layout", LAYOUTS)
def test_names_are_followed_through_packages(mathflow, layout):
    imports, files = LAYOUTS[layout]
    for name, text in files.items():
        write(name, text)
    program(f"{imports}\n@mf.model\ndef f(x: Float32[B, WIDTH]):\n  return x @ x", "app/net.py")
    (found,) = mathflow("check", ".", "--format", "json").records
    assert found["message"].startswith("cannot multiply [B, 3] by [B, 3]")
    assert found["file"] == "app/net.py"


def test_calls_are_checked_in_files_that_never_mention_mathflow(mathflow):
    program("@mf.model\ndef f(x: Float32[B, 3]):\n    return x", "app/net.py")
    write("app/__init__.py", "from .net import f")
    write("train.py", "import tensorflow as tf; import app\napp.f(tf.zeros([2, 4]))\n")
    (found,) = mathflow("check", ".", "--format", "json").records
    assert (found["file"], found["line"], found["code"]) == ("train.py", 2, "tensor-shape")


def test_a_training_loop_is_checked_without_being_unrolled(mathflow):
    text = """
    @mf.model
    def step(x: Float32[B, 3]):
        return x
    for epoch in range(200):
        for batch in range(200):
            x = step(tf.zeros([8, 3]))
    def helper():
        return tf.transpose(x)
    step(helper())
    for epoch in range(200):
        x = step(x)
    step(x[0])
    """
    found = mathflow("check", program(text), "--format", "json").records
    assert [record["line"] for record in found] == [14, 17]


def test_annotations_are_read_late_from_python_3_14_on(mathflow, monkeypatch):
    program("@mf.model\ndef f(x: Float32[B, LATE]):\n    return x @ tf.ones([4, 4])\nLATE = 3\n")
    monkeypatch.setattr(source, "_ANNOTATIONS_ARE_DEFERRED", True)
    (found,) = mathflow("check", "net.py", "--format", "json").records
    assert found["message"].startswith("cannot multiply [B, 3] by [4, 4]")
