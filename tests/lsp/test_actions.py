import pytest
from lsprotocol import types

from mathflow.cli import main
from tests.lsp.editor import MODEL, SCRIPT
from tests.lsp.test_notebooks import Notebook

pytestmark = pytest.mark.asyncio(loop_scope="session")

SCALE = "import tensorflow as tf\n\n\ndef scale(x):\n    return tf.tanh(x) * 2\n\n\n"
ROWS = """\
import tensorflow as tf
x = tf.ones([3, 4])
print("😀", x / tf.reduce_sum(x, axis=1))
"""


async def take(editor, uri, action):
    editor.apply(action.edit)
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


def annotate(uri):
    return types.Command("", "mathflow.annotate", arguments=[uri])


async def test_annotating_unsaved_text_gives_what_the_command_writes(editor, tmp_path):
    text = SCALE + "scale(tf.ones([3, 4]))\n"
    (saved := tmp_path / "saved.py").write_text(text)
    assert main(["annotate", str(saved)]) == 0
    uri = editor.open(tmp_path / "unsaved.py", text)
    assert not await editor.actions(uri, "import")
    (offered,) = await editor.actions(uri, "import", only=["source"])
    assert "mathflow.annotate" in str(offered.command)
    assert [action.title for action in await editor.actions(uri, "def")] == [offered.title]
    await editor.run(annotate(uri))
    assert editor.texts[uri] == saved.read_text() != text
    await editor.run(annotate(uri))
    assert "no missing tensor type" in editor.client.messages.pop().message


async def test_annotating_goes_by_the_calls_in_open_importers(editor, tmp_path):
    use = "import tensorflow as tf\nfrom scaling import scale\nscale(tf.ones([3], tf.float64))\n"
    (tmp_path / "scaling.py").write_text(SCALE)
    (tmp_path / "use.py").write_text(use)
    assert await editor.diagnostics(editor.open(tmp_path / "use.py", use)) == []
    uri = editor.open(tmp_path / "scaling.py", SCALE)
    await editor.run(annotate(uri))
    assert "def scale(x: Float64[" in editor.texts[uri]
