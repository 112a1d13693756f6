"""What the server publishes, and when."""

import pytest
from lsprotocol import types

from mathflow.check.analysis import check_file
from mathflow.check.project import Project
from tests.lsp.editor import MODEL, SCRIPT, started

pytestmark = pytest.mark.asyncio(loop_scope="session")

BROKEN = SCRIPT.replace("sparse_", "")
HELPER = "import tensorflow as tf\n\nweights = tf.zeros([4, 2])\n"
USER = """\
import tensorflow as tf
from helper import weights

y = tf.matmul(tf.zeros([3, 4]), weights)
"""
UNCHECKED = MODEL.replace("tf.reshape(", "tf.raw_ops.Reshape(")


async def test_they_are_pushed_on_opening_and_on_each_change(editor, tmp_path):
    published = editor.client.diagnostics
    uri = editor.open(tmp_path / "train.py", SCRIPT)
    await editor.until(lambda: uri in published)
    assert not published[uri]
    editor.replace(uri, "sparse_", "")
    await editor.until(lambda: published[uri])
    editor.replace(uri, '"categorical', '"sparse_categorical')
    await editor.until(lambda: not published[uri])


async def test_one_says_what_the_command_does_and_links_to_its_causes(editor, tmp_path):
    (file := tmp_path / "train.py").write_text(BROKEN)
    (expected,) = check_file(Project(), file).diagnostics
    uri = editor.open(file, BROKEN)
    (found,) = await editor.diagnostics(uri)
    assert found.message.split("\n") == [expected.message, *expected.details]
    assert (found.code, found.source) == ("tensor-shape", "mathflow")
    assert found.severity == types.DiagnosticSeverity.Error
    assert editor.text_at(uri, found) == "y_train"
    linked = {editor.text_at(uri, link.location) for link in found.related_information}
    assert {'layers.Dense(10, activation="softmax")', '"categorical_crossentropy"'} <= linked


async def test_the_labels_are_not_said_to_come_from_the_inputs(editor, tmp_path):
    text = BROKEN.replace('astype("float32")', "reshape(-1, 28, 28)")
    (found,) = await editor.diagnostics(editor.open(tmp_path / "train.py", text))
    assert "one-hot labels" in found.message and "reshape" not in found.message


async def test_closing_clears_them(editor, tmp_path):
    uri = editor.open(tmp_path / "train.py", BROKEN)
    assert await editor.diagnostics(uri)
    editor.close(uri)
    await editor.until(lambda: not editor.client.diagnostics[uri])


async def test_an_unsaved_buffer_counts_for_its_importers_until_it_is_closed(editor, tmp_path):
    (tmp_path / "helper.py").write_text(HELPER)
    user = editor.open(tmp_path / "user.py", USER)
    assert await editor.diagnostics(user) == []
    helper = editor.open(tmp_path / "helper.py", HELPER)
    refreshes = len(editor.refreshes)
    editor.replace(helper, "weights = tf.zeros([4", "\n\nweights = tf.zeros([5")
    await editor.until(lambda: editor.client.diagnostics[user] and editor.refreshes[refreshes:])
    (found,) = editor.client.diagnostics[user]
    (link,) = (i.location for i in found.related_information if i.location.uri == helper)
    assert editor.text_at(helper, link) == "tf.zeros([5, 2])"
    editor.close(helper)
    await editor.until(lambda: not editor.client.diagnostics[user])


async def test_files_that_are_made_changed_and_deleted_on_disk(editor, tmp_path):
    user, helper = editor.open(tmp_path / "user.py", USER), tmp_path / "helper.py"
    assert await editor.diagnostics(user) == []
    helper.write_text(HELPER.replace("4", "5"))
    editor.changed_on_disk(helper, types.FileChangeType.Created)
    (found,) = await editor.diagnostics(user)
    links = {(i.location.uri, i.location.range.start.line) for i in found.related_information}
    assert (helper.as_uri(), 2) in links
    helper.write_text(HELPER.replace("4", "66"))
    editor.changed_on_disk(helper)
    assert "66" in (await editor.diagnostics(user))[0].message
    helper.unlink()
    editor.changed_on_disk(helper, types.FileChangeType.Deleted)
    assert await editor.diagnostics(user) == []


async def test_a_change_on_disk_is_seen_though_the_editor_does_not_tell(editor, tmp_path):
    (helper := tmp_path / "helper.py").write_text(HELPER)
    user = editor.open(tmp_path / "user.py", USER)
    assert await editor.diagnostics(user) == []
    helper.write_text(HELPER.replace("4", "66"))
    assert "66" in (await editor.diagnostics(user))[0].message


async def test_a_buffer_that_is_no_file_hides_no_file(editor, tmp_path):
    (helper := tmp_path / "helper.py").write_text(HELPER)
    editor.open(f"git:{helper}?ref=old", HELPER.replace("4", "5"))
    assert await editor.diagnostics(editor.open(tmp_path / "user.py", USER)) == []
    assert len(await editor.diagnostics(editor.open("untitled:Untitled-1", BROKEN))) == 1


@pytest.mark.parametrize(
    ("setting", "text", "before", "after"),
    [
        ('scope = "models"', BROKEN, ["Error"], []),
        ('exclude = ["tr*.py"]', BROKEN, ["Error"], []),
        ("strict = true", UNCHECKED, ["Information"], ["Error"]),
    ],
    ids=["scope", "exclude", "strict"],
)
async def test_the_settings_are_obeyed(editor, tmp_path, setting, text, before, after):
    uri = editor.open(tmp_path / "train.py", text)
    assert [d.severity.name for d in await editor.diagnostics(uri)] == before
    (tmp_path / "pyproject.toml").write_text(f"[tool.mathflow]\n{setting}\n")
    editor.changed_on_disk(tmp_path / "pyproject.toml")
    assert [d.severity.name for d in await editor.diagnostics(uri)] == after


async def test_bad_settings_are_told_once_and_the_check_goes_on(editor, tmp_path):
    (tmp_path / "pyproject.toml").write_text("[tool.mathflow]\nstrikt = true\n")
    uri = editor.open(tmp_path / "train.py", SCRIPT)
    assert await editor.diagnostics(uri) == []
    editor.replace(uri, "sparse_", "")
    assert len(await editor.diagnostics(uri)) == 1
    assert "no setting `strikt`" in editor.client.messages.pop().message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
async def test_columns_follow_the_encoding(tmp_path, encoding):
    text = (
        "\ufeffimport tensorflow as tf; é = tf.zeros([2])\r\n"
        "# a form feed \f and a line separator \u2028 end no line\r"
        "𝑥 = '😀'; 𝑦 = tf.zeros([3, 4]); z = 𝑦 @ tf.ones([4, 2])\n"  # noqa: RUF001
    )
    async with started(tmp_path, encoding) as editor:
        assert editor.server.position_encoding == encoding
        uri = editor.open(tmp_path / "naïve 😀.py", text)
        assert "Float32[4, 2]" in await editor.hover(uri, "ones")
        editor.replace(uri, "[4, 2]", "[5, 2]")
        (found,) = await editor.diagnostics(uri)
        assert editor.text_at(uri, found)[1:] == " @ tf.ones([5, 2])"
        first, last = await editor.hinted(uri)
        assert first.endswith("é«: Float32[2]» = tf.zeros([2])")
        assert "«: Float32[3, 4]» = tf.zeros([3, 4]);" in last
