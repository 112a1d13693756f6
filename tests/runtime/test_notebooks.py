"""Models in IPython and in a Jupyter kernel."""

import sys

import nbclient
import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

import mathflow as mf
from tests.runtime.saved import HEADER, values

HELPER = "def scaled(x):\n    return x * {}"
MODEL = """\
%time pass
@mf.model
def f(x: Float32[B, 2]):
    return scaled(x) @ [[1], [{}]]
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "__main__", sys.modules["__main__"])
    shell = InteractiveShell(str(tmp_path), config=Config(HistoryManager={"enabled": False}))

    def run_cell(text):
        outcome = shell.run_cell(text, store_history=True)
        outcome.raise_error()
        return outcome.result

    run_cell(HEADER + HELPER.format(2))
    yield run_cell
    shell.cleanup()


def test_a_cell_run_again(run):
    for weight in (1, 1, 5):
        run(MODEL.format(weight))
        assert values(run("f([[1.0, 1.0]])")) == [[2.0 + 2 * weight]]


def test_a_helper_redefined_in_a_later_cell_is_noticed_at_the_next_trace(run):
    run(MODEL.format(1))
    assert values(run("f([[1.0, 1.0]])")) == [[4.0]]
    run(HELPER.format(10))
    assert "10" in run("f.source")
    assert values(run("f([[1.0, 1.0], [0.0, 0.0]])")) == [[20.0], [0.0]]


def test_postponed_annotations_classes_and_await_in_cells(run):
    run("from __future__ import annotations")
    run("""
        import asyncio
        await asyncio.sleep(0)
        class Net:
            w: Float32[I, O]
            def __init__(self):
                self.w = tf.ones([2, 1])
            @mf.model
            def run(self, x: Float32[B, I]):
                return tf.abs(x) @ self.w
    """)
    assert run("Net().run.signature") == "(x: Float32[B, I]) -> Float32[B, O]"


def test_a_mistake_shows_its_line(run):
    run(MODEL.format("1], [1"))
    with pytest.raises(mf.ShapeError, match=r"(?s)inner sizes.*4 \| +return scaled"):
        run("f([[1.0, 1.0]])")


def test_models_and_helpers_in_timed_cells(run):
    run("%%time\n\n" + HELPER.format(3))
    for weight in (1, 5):
        run("%%time\n" + MODEL.format(weight))
    run("%%time\nx = [[1.0, 1.0]]")
    assert values(run("f(x)")) == [[18.0]]
    assert "* 3" in run("f.source")
    with pytest.raises(mf.ShapeError, match=r"(?s)inner sizes.*return scaled"):
        run("%%time\n" + MODEL.format("1], [1") + "f(x)")


def test_in_a_jupyter_kernel(tmp_path):
    call = "print(f([[1.0, 1.0]]).numpy())"
    cells = [HEADER + HELPER.format(2), MODEL.format(1), "f", call]
    cells += [HELPER.format(10), MODEL.format(1), call, MODEL.format("1], [1"), "f", call]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cells)))
    where = {"metadata": {"path": str(tmp_path)}}
    nbclient.NotebookClient(notebook, timeout=300, allow_errors=True, resources=where).execute()
    last = [cell.outputs[-1] if cell.outputs else None for cell in notebook.cells]
    shown = last[2].data
    assert "(x: Float32[B, 2]) -> Float32[B, 1]" in shown["text/plain"]
    assert "tf.matmul" in shown["text/html"]
    assert (last[3].text, last[6].text) == ("[[4.]]\n", "[[20.]]\n")
    assert "inner sizes 2 and 3" in last[8].data["text/plain"]
    assert last[9].ename == "ShapeError"
    assert "--> Cell In[8]:4:" in last[9].evalue
