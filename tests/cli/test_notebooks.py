import pytest

from tests.cli.samples import HEADER, notebook, write

MODEL = "@mf.model\ndef f(x: Float32[B, {}]):\n    return x @ W\n"


def places(outcome):
    return [(record["file"], record["line"], record["column"]) for record in outcome.records]


def test_reports_by_cell(mathflow):
    notebook("# Title", HEADER + "W = tf.ones([4, 5])", "# More", "\n" + MODEL.format(3))
    outcome = mathflow("check", ".", "--format", "json")
    assert places(outcome) == [("book.ipynb:cell_4", 4, 11)]
    assert "parameter `x` (cell 4, line 3)" in outcome.records[0]["hint"]
    assert "--> book.ipynb:cell_4:4:12" in mathflow("check", ".").out
    assert "file=book.ipynb::cell 4, line 4: " in mathflow("check", ".", "--format", "github").out
    assert "book.ipynb:cell_4:4:12" in mathflow("emit", "book.ipynb").err


def test_magics_and_shell_lines_are_passed_over(mathflow):
    notebook(
        "%pip install it\n!echo don't \\\n  stop (\nfiles = !ls\ntf.matmul?\npip install more",
        "%%bash\nfor f in *; do echo $f; done",
        HEADER + "rows = (7\n% 4)\nif rows:\n    %cd ..\nW = tf.ones([rows, 5])",
        "%%time\n" + MODEL.format(3),
        "%time f(tf.ones([2, 4]))",
    )
    assert places(mathflow("check", ".", "--format", "json")) == [("book.ipynb:cell_5", 1, 8)]


def test_later_cells_may_define_names_again(mathflow):
    notebook(
        HEADER + "W = tf.ones([3, 5])",
        MODEL.format(3) + "def train():\n    f(tf.ones([2, 3]))",
        "f(tf.ones([2, 3]))",
        "W = tf.ones([4, 5])",
        MODEL.format(4) + "def train():\n    f(tf.ones([2, 4]))",
        "f(tf.ones([2, 4]))\nf(tf.ones([2, 3]))",
    )
    assert places(mathflow("check", ".", "--format", "json")) == [("book.ipynb:cell_6", 2, 2)]
    assert "f(x: Float32[B, 4])" in mathflow("explain", "book.ipynb:f").out


def test_a_model_may_read_what_a_later_cell_defines(mathflow):
    notebook(HEADER, MODEL.format(3), "W = tf.ones([3, 5])")
    assert mathflow("check", ".", "--strict").status == 0


def test_a_syntax_error_names_its_cell(mathflow):
    notebook(HEADER, "x = 1\ny = = 2")
    assert places(mathflow("check", ".", "--format", "json")) == [("book.ipynb:cell_2", 2, 4)]


@pytest.mark.parametrize("content", ["", "[]", '{"cells": [3]}', '{"worksheets": []}', b"\xff"])
def test_a_damaged_notebook(mathflow, content):
    status, out, _ = mathflow("check", write("book.ipynb", content))
    assert status == 2 and out.startswith("error[syntax]: cannot read the file: it is not")
