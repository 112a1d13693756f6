"""An editor for the tests: pytest-lsp's client, with the texts that it has open."""

import asyncio
import re
import sys
from contextlib import asynccontextmanager

import attrs
from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities

SCRIPT = """\
import keras
import numpy as np
from keras import layers

x_train, y_train = np.zeros((600, 28, 28), "uint8"), np.zeros(600, "uint8")
x_train = x_train.astype("float32") / 255

model = keras.Sequential([
    keras.Input((28, 28)),
    layers.Flatten(),
    layers.Dense(128, activation="relu"),
    layers.Dense(10, activation="softmax"),
])
model.compile("adam", loss="sparse_categorical_crossentropy")
model.fit(x_train, y_train, epochs=5)
"""
MODEL = """\
import tensorflow as tf
import mathflow as mf
from mathflow import Dim, Float32

B, D = Dim("B"), Dim("D")


@mf.model
def pairs(x: Float32[B, D]):
    y = tf.reshape(x, [x.shape[0], -1, 2])
    return y @ [[1.0], [2.0]]
"""
EVERYTHING = types.Range(types.Position(0, 0), types.Position(10**6, 0))
_CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}
_PATIENCE = 120


@asynccontextmanager
async def started(folder, encoding="utf-16", notebooks=False):
    client = await ClientServerConfig([sys.executable, "-m", "mathflow", "lsp"]).start()
    editor = Editor(client, encoding)
    capabilities = client_capabilities("neovim@v0.11")
    capabilities.general = types.GeneralClientCapabilities(position_encodings=[encoding])
    if notebooks:
        sync = types.NotebookDocumentSyncClientCapabilities()
        capabilities.notebook_document = types.NotebookDocumentClientCapabilities(sync)
    client.feature(types.WORKSPACE_INLAY_HINT_REFRESH)(lambda _: editor.refreshes.append(True))
    client.feature(types.CLIENT_REGISTER_CAPABILITY)(lambda _: None)
    client.feature(types.WORKSPACE_APPLY_EDIT)(lambda params: editor.apply(params.edit))
    try:
        params = types.InitializeParams(capabilities, root_uri=folder.as_uri())
        editor.server = (await client.initialize_session(params)).capabilities
        yield editor
    finally:
        await client.shutdown_session()
        await client.stop()


class Editor:
    def __init__(self, client, encoding):
        self.client, self.encoding = client, encoding
        self.texts, self.version, self.refreshes = {}, 0, []

    # Changes

    def item(self, uri, text, language="python"):
        self.texts[uri] = text
        return types.TextDocumentItem(uri, language, self.version, text)

    def open(self, file, text):
        uri = file if isinstance(file, str) else file.as_uri()
        self.client.text_document_did_open(types.DidOpenTextDocumentParams(self.item(uri, text)))
        return uri

    def close(self, uri):
        del self.texts[uri]
        params = types.DidCloseTextDocumentParams(types.TextDocumentIdentifier(uri))
        self.client.text_document_did_close(params)

    def replacement(self, uri, old, new):
        """Replace the first `old` in our own copy, and return the message that says so."""
        change = types.TextDocumentContentChangePartial(self.range_of(uri, old), new)
        self.texts[uri] = self.texts[uri].replace(old, new, 1)
        self.version += 1
        return types.VersionedTextDocumentIdentifier(self.version, uri), [change]

    def replace(self, uri, old, new):
        params = types.DidChangeTextDocumentParams(*self.replacement(uri, old, new))
        self.client.text_document_did_change(params)

    def rewrite(self, uri, text):
        self.texts[uri] = text
        self.version += 1
        document = types.VersionedTextDocumentIdentifier(self.version, uri)
        change = types.TextDocumentContentChangeWholeDocument(text)
        self.client.text_document_did_change(types.DidChangeTextDocumentParams(document, [change]))

    def changed_on_disk(self, file, kind=types.FileChangeType.Changed):
        params = types.DidChangeWatchedFilesParams([types.FileEvent(file.as_uri(), kind)])
        self.client.workspace_did_change_watched_files(params)

    def edited(self, uri, edits):
        """Return the text with a server's edits made."""
        text = self.texts[uri]
        for edit in sorted(edits, key=lambda edit: edit.range.start)[::-1]:
            start, end = self.offset(uri, edit.range.start), self.offset(uri, edit.range.end)
            text = text[:start] + edit.new_text + text[end:]
        return text

    def apply(self, edit):
        for uri, edits in edit.changes.items():
            self.rewrite(uri, self.edited(uri, edits))
        return types.ApplyWorkspaceEditResult(applied=True)

    # Questions

    async def diagnostics(self, uri):
        """Those of the text as it is, since they are published before any request is answered."""
        await self.lenses(uri)
        return list(self.client.diagnostics[uri])

    async def until(self, condition):
        async with asyncio.timeout(_PATIENCE):
            while not condition():
                await asyncio.sleep(0.01)

    async def hinted(self, uri, wanted=EVERYTHING):
        """Return the lines that have hints, each hint in its place between « and »."""
        params = types.InlayHintParams(types.TextDocumentIdentifier(uri), wanted)
        hints = await self.client.text_document_inlay_hint_async(params)
        edits = [types.TextEdit(types.Range(h.position, h.position), f"«{h.label}»") for h in hints]
        return [line.strip() for line in self.edited(uri, edits).splitlines() if "«" in line]

    async def hover(self, uri, text):
        """Point at the start of the first `text`."""
        params = types.HoverParams(
            types.TextDocumentIdentifier(uri), self.range_of(uri, text).start
        )
        found = await self.client.text_document_hover_async(params)
        return found and found.contents.value

    async def lenses(self, uri):
        params = types.CodeLensParams(types.TextDocumentIdentifier(uri))
        return await self.client.text_document_code_lens_async(params)

    async def actions(self, uri, text, only=None):
        context = types.CodeActionContext([], only)
        document = types.TextDocumentIdentifier(uri)
        params = types.CodeActionParams(document, self.range_of(uri, text), context)
        return await self.client.text_document_code_action_async(params)

    async def run(self, command):
        params = types.ExecuteCommandParams(command.command, command.arguments)
        return await self.client.workspace_execute_command_async(params)

    # Positions

    def range_of(self, uri, text):
        start = self.texts[uri].index(text)
        return types.Range(self.position(uri, start), self.position(uri, start + len(text)))

    def position(self, uri, offset):
        *before, last = re.split(r"\r\n|\r|\n", self.texts[uri][:offset])
        codec, unit = _CODECS[self.encoding]
        return types.Position(len(before), len(last.encode(codec, "surrogatepass")) // unit)

    def offset(self, uri, position):
        starts = [0, *(end.end() for end in re.finditer(r"\r\n|\r|\n", self.texts[uri]))]
        codec, unit = _CODECS[self.encoding]
        rest = self.texts[uri][starts[position.line] :].encode(codec)
        return starts[position.line] + len(rest[: position.character * unit].decode(codec))

    def text_at(self, uri, place):
        """Return what a diagnostic or a location covers."""
        start, end = attrs.astuple(place.range, recurse=False)
        return self.texts[uri][self.offset(uri, start) : self.offset(uri, end)]
