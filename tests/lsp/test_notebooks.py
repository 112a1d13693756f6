"""Notebooks as VS Code sends them, cell by cell, and as JupyterLab does, in one text."""

import pytest
from lsprotocol import types

from tests.lsp.editor import started

pytestmark = pytest.mark.asyncio(loop_scope="session")

CELLS = [
    "%matplotlib inline\nimport tensorflow as tf",
    "# Notes on x = 1 +",
    "x = tf.zeros([3, 4])",
    "%time y = x @ tf.ones([4, 2])",
]


class Notebook:
    """Its second cell is Markdown."""

    def __init__(self, editor, file):
        self.editor, self.uri = editor, file.as_uri()
        self.cells = [f"vscode-notebook-cell:{file}#{number}" for number in range(len(CELLS))]
        languages = ["python", "markdown", "python", "python"]
        self.items = list(map(editor.item, self.cells, CELLS, languages))
        notebook = types.NotebookDocument(self.uri, "jupyter-notebook", 0, self.listed(self.cells))
        params = types.DidOpenNotebookDocumentParams(notebook, self.items)
        editor.client.notebook_document_did_open(params)

    def listed(self, uris):
        kinds = types.NotebookCellKind
        return [types.NotebookCell(kinds.Markup if "#1" in u else kinds.Code, u) for u in uris]

    def change(self, **changes):
        notebook = types.VersionedNotebookDocumentIdentifier(self.editor.version, self.uri)
        event = types.NotebookDocumentChangeEvent(
            cells=types.NotebookDocumentCellChanges(**changes)
        )
        params = types.DidChangeNotebookDocumentParams(notebook, event)
        self.editor.client.notebook_document_did_change(params)

    def replace(self, cell, old, new):
        edit = types.NotebookDocumentCellContentChanges(*self.editor.replacement(cell, old, new))
        self.change(text_content=[edit])

    def splice(self, start, deleted, cells=(), **opened_or_closed):
        array = types.NotebookCellArrayChange(start, deleted, self.listed(cells))
        self.change(structure=types.NotebookDocumentCellChangeStructure(array, **opened_or_closed))

    def close(self):
        cells = list(map(types.TextDocumentIdentifier, self.cells))
        notebook = types.NotebookDocumentIdentifier(self.uri)
        params = types.DidCloseNotebookDocumentParams(notebook, cells)
        self.editor.client.notebook_document_did_close(params)


async def test_notebooks_are_asked_for(tmp_path):
    async with started(tmp_path, notebooks=True) as editor:
        (selector,) = editor.server.notebook_document_sync.notebook_selector
        assert selector.notebook == "jupyter-notebook"


async def test_each_cell_gets_its_own_answers(editor, tmp_path):
    notebook = Notebook(editor, tmp_path / "a.ipynb")
    _, _, x, y = notebook.cells
    assert await editor.diagnostics(y) == []
    assert await editor.hinted(y) == ["%time y«: Float32[3, 2]» = x @ tf.ones([4, 2])"]
    shown = await editor.hover(y, "x @")
    assert "x: Float32[3, 4]" in shown and "(cell 3, line 1)" in shown
    notebook.replace(x, "4]", "5]")
    (found,) = await editor.diagnostics(y)
    assert editor.text_at(y, found) == "x @ tf.ones([4, 2])"
    (link,) = (i.location for i in found.related_information if i.location.uri == x)
    assert editor.text_at(x, link) == "tf.zeros([3, 5])"
    notebook.close()
    await editor.until(lambda: not editor.client.diagnostics[y])


async def test_cells_are_added_moved_and_deleted(editor, tmp_path):
    notebook = Notebook(editor, tmp_path / "a.ipynb")
    _, _, x, y = notebook.cells
    new = x + "b"
    notebook.splice(3, 0, [new], did_open=[editor.item(new, "x = tf.zeros([3, 7])")])
    assert len(await editor.diagnostics(y)) == 1
    notebook.splice(2, 2, [new, x])
    assert await editor.diagnostics(y) == []
    notebook.splice(3, 1, did_close=[types.TextDocumentIdentifier(x)])
    assert len(await editor.diagnostics(y)) == 1
    notebook.splice(0, 4)
    await editor.until(lambda: not editor.client.diagnostics[y])
    notebook.close()


async def test_a_half_typed_cell_keeps_the_hints_until_another_is_edited(editor, tmp_path):
    notebook = Notebook(editor, tmp_path / "a.ipynb")
    _, _, x, y = notebook.cells
    before = [await editor.hinted(cell) for cell in (x, y)]
    notebook.replace(x, "x =", "print(\nx =")
    assert [d.code for d in await editor.diagnostics(x)] == ["syntax"]
    assert [await editor.hinted(cell) for cell in (x, y)] == before
    notebook.replace(y, "2]", "6]")
    assert await editor.hinted(y) == []
    notebook.close()


async def test_jupyterlabs_virtual_document(editor, tmp_path):
    (tmp_path / "work").mkdir()
    (tmp_path / "work/sizes.py").write_text("WIDTH = 5\n")
    cells = [
        "import tensorflow as tf\nfrom sizes import WIDTH\n'''Long\n\n\nstring'''",
        "x = tf.zeros([3, WIDTH])",
        "y = x @ tf.ones([4, 2])\n",
    ]
    uri = editor.open(tmp_path / ".virtual_documents/work/a.ipynb", "\n\n\n".join(cells))
    (found,) = await editor.diagnostics(uri)
    assert editor.text_at(uri, found) == "x @ tf.ones([4, 2])"
    assert "(`x = tf.zeros([3, WIDTH])`)" in found.message and "cell" not in found.message
    assert "x: Float32[3, 5]" in await editor.hover(uri, "x @")
    editor.replace(uri, "'''Long\n\n\nstring'''", "\n\nprint(")
    assert [d.code for d in await editor.diagnostics(uri)] == ["syntax", "tensor-shape"]
