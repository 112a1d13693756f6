import pytest

from tests.lsp.editor import MODEL, SCRIPT
from tests.lsp.test_notebooks import Notebook

pytestmark = pytest.mark.asyncio(loop_scope="session")

ROWS = """\
import tensorflow as tf
x = tf.ones([3, 4])
print("😀", x / tf.reduce_sum(x, axis=1))
"""


async def take(editor, uri, action):
    (edits,) = action.edit.changes.values()
    editor.rewrite(uri, editor.edited(uri, edits))
    assert await editor.diagnostics(uri) == []
    return editor.texts[uri]


async def test_a_fix_with_one_reading_is_preferred(editor, tmp_path):
    uri = editor.open(tmp_path / "rows.py", ROWS)
    (action,) = await editor.actions(uri, "x /")
    assert action.is_preferred and action.kind == "quickfix"
    assert list(action.diagnostics) == await editor.diagnostics(uri)
    assert await take(editor, uri, action) == ROWS.replace("axis=1", "axis=1, keepdims=True")


async def test_a_choice_is_offered_only_at_its_error(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", SCRIPT.replace("sparse_", ""))
    assert not await editor.actions(uri, "Flatten")
    assert not await editor.actions(uri, "model.fit", only=["refactor"])
    action, *_ = await editor.actions(uri, "model.fit", only=["quickfix"])
    assert not action.is_preferred
    assert await take(editor, uri, action) == SCRIPT


async def test_a_new_line_ends_as_the_others_do(editor, tmp_path):
    text = SCRIPT.replace("    layers.Flatten(),\n", "").replace("\n", "\r\n")
    uri = editor.open(tmp_path / "train.py", text)
    (action,) = (a for a in await editor.actions(uri, "model.fit") if "Flatten" in a.title)
    fixed = await take(editor, uri, action)
    assert fixed.count("\n") == fixed.count("\r\n") == text.count("\n") + 1


async def test_a_fix_may_lie_in_another_cell(editor, tmp_path):
    notebook = Notebook(editor, tmp_path / "a.ipynb")
    _, _, x, y = notebook.cells
    notebook.replace(x, "4])", "4])\n%time total = tf.reduce_sum(x, 1)")
    notebook.replace(y, "@ tf.ones([4, 2])", "/ total")
    (action,) = await editor.actions(y, "total")
    assert editor.edited(x, action.edit.changes[x]).endswith("reduce_sum(x, 1, keepdims=True)")
    notebook.close()


async def test_right_code_has_no_fix(editor, tmp_path):
    assert not await editor.actions(editor.open(tmp_path / "net.py", MODEL), MODEL, ["quickfix"])
