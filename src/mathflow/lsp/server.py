"""The protocol's messages. Each is handed to the worker, and nothing here reads an analysis."""

from __future__ import annotations

import asyncio
import logging
import os
import sys
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from lsprotocol import types
from pygls.capabilities import get_capability  # type: ignore[attr-defined]
from pygls.lsp.server import LanguageServer
from pygls.uris import to_fs_path

from mathflow.lsp import actions, generated, hover
from mathflow.lsp.checked import Checked
from mathflow.lsp.documents import Document, Documents
from mathflow.lsp.session import Session
from mathflow.lsp.worker import Worker

_T = TypeVar("_T")

# All cells are asked for, so that they are numbered as `mathflow check` numbers them.
_NOTEBOOKS = types.NotebookDocumentSyncOptions(
    [types.NotebookDocumentFilterWithNotebook(notebook="jupyter-notebook")]
)
_WATCHED = ("**/*.py", "**/pyproject.toml")
# pygls would never answer a command that ended as cancelled.
_OVERTAKEN = "the text changed before the command was done; run it again"


class Server(LanguageServer):
    def __init__(self, scratch: Path) -> None:
        """Generated source is written under `scratch`, for the editor to open."""
        super().__init__("mathflow", version("mathflow-tf"), notebook_document_sync=_NOTEBOOKS)
        self._scratch = scratch
        self.documents = Documents(types.PositionEncodingKind.Utf16)
        self._worker: Worker | None = None
        self.was_shut_down = False
        self._handle_documents()
        kinds = types.CodeActionOptions(code_action_kinds=actions.KINDS)
        self._on(types.INITIALIZE, self._initialize)
        self._on(types.INITIALIZED, self._watch_files)
        self._on(types.SHUTDOWN, self._shut_down)
        self._on(types.TEXT_DOCUMENT_DID_SAVE, self._saved)
        self._on(types.WORKSPACE_DID_CHANGE_WATCHED_FILES, self._files_changed)
        self._on(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS, self._folders_changed)
        self._on(types.TEXT_DOCUMENT_INLAY_HINT, self._hints)
        self._on(types.TEXT_DOCUMENT_HOVER, self._hover)
        self._on(types.TEXT_DOCUMENT_CODE_ACTION, self._actions, kinds)
        self._on(types.TEXT_DOCUMENT_CODE_LENS, self._lenses)
        self.command(generated.COMMAND)(_show_source)
        self.command(actions.ANNOTATE_COMMAND)(_annotate)

    def _on(self, method: str, handler: Callable[[Any], object], options: object = None) -> None:
        # pygls marks a handler with attributes, which a bound method cannot take.
        self.feature(method, options)(partial(handler))

    def _handle_documents(self) -> None:
        handlers: dict[str, Callable[[Any], None]] = {
            types.TEXT_DOCUMENT_DID_OPEN: lambda params: self._update(
                self.documents.open_script(params.text_document)
            ),
            types.TEXT_DOCUMENT_DID_CHANGE: lambda params: self._update(
                self.documents.change_script(params)
            ),
            types.TEXT_DOCUMENT_DID_CLOSE: lambda params: self._close(params.text_document.uri),
            types.NOTEBOOK_DOCUMENT_DID_OPEN: lambda params: self._update(
                self.documents.open_notebook(params)
            ),
            types.NOTEBOOK_DOCUMENT_DID_CHANGE: lambda params: self._update(
                self.documents.change_notebook(params)
            ),
            types.NOTEBOOK_DOCUMENT_DID_CLOSE: lambda params: self._close(
                params.notebook_document.uri
            ),
        }
        for method, handler in handlers.items():
            del self.protocol.fm.builtin_features[method]
            self._on(method, handler)

    # The session's life

    def _initialize(self, _: types.InitializeParams) -> None:
        encoding = self.workspace.position_encoding or types.PositionEncodingKind.Utf16
        editor = _Editor(self, asyncio.get_running_loop())
        self.documents = Documents(encoding)
        self._worker = Worker(Session(editor, encoding, self._folders()), editor.fault)

    def _watch_files(self, _: types.InitializedParams) -> None:
        if self.supports("workspace.did_change_watched_files.dynamic_registration"):
            watchers = [types.FileSystemWatcher(pattern) for pattern in _WATCHED]
            options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
            watch = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
            self.client_register_capability(types.RegistrationParams([watch]))

    def _shut_down(self, _: None) -> None:
        self.was_shut_down = True

    def stop_checking(self) -> None:
        self.documents.close_all()
        if self._worker:
            self._worker.stop()

    def supports(self, capability: str) -> Any:
        return get_capability(self.client_capabilities, capability)

    def _folders(self) -> list[Path]:
        uris = [folder.uri for folder in self.workspace.folders.values()]
        paths = map(to_fs_path, uris or filter(None, [self.workspace.root_uri]))
        return [Path(path) for path in paths if path]

    # Changes

    def _change(self, method: Callable[..., None], *arguments: object) -> None:
        """Call a method of the session. Before `initialize` there is none, and changes are lost."""
        if self._worker:
            self._worker.change(partial(method, self._worker.session, *arguments))

    def _update(self, document: Document | None) -> None:
        if document:
            self._change(Session.update, document)

    def _close(self, uri: str) -> None:
        if document := self.documents.close(uri):
            self._change(Session.close, document)

    def _saved(self, params: types.DidSaveTextDocumentParams) -> None:
        if path := to_fs_path(params.text_document.uri):
            self._change(Session.changed_on_disk, Path(path))

    def _files_changed(self, params: types.DidChangeWatchedFilesParams) -> None:
        for change in params.changes:
            if path := to_fs_path(change.uri):
                is_new = change.type == types.FileChangeType.Created
                self._change(Session.changed_on_disk, Path(path), is_new)

    def _folders_changed(self, _: types.DidChangeWorkspaceFoldersParams) -> None:
        self._change(Session.set_folders, self._folders())

    # Requests

    async def answer(self, uri: str, make: Callable[[Session, Checked], _T]) -> _T | None:
        """Answer for the text as it is now, or not at all if an edit comes first."""
        if not self._worker or not (document := self.documents.holding(uri)):
            return None
        is_wanted = partial(self.documents.is_current, document)
        return await self._worker.answer(document, partial(make, self._worker.session), is_wanted)

    async def _hints(self, params: types.InlayHintParams) -> list[types.InlayHint] | None:
        return await self.answer(
            params.text_document.uri, lambda session, checked: session.hints(checked, params)
        )

    async def _hover(self, params: types.HoverParams) -> types.Hover | None:
        kinds = self.supports("text_document.hover.content_format") or [types.MarkupKind.PlainText]
        return await self.answer(
            params.text_document.uri,
            lambda session, checked: hover.at(checked, params, session.analyse, kinds[0]),
        )

    async def _actions(self, params: types.CodeActionParams) -> list[types.CodeAction] | None:
        return await self.answer(
            params.text_document.uri,
            lambda session, checked: actions.at(checked, params, session.page_of),
        )

    async def _lenses(self, params: types.CodeLensParams) -> list[types.CodeLens] | None:
        uri = params.text_document.uri
        found = await self.answer(uri, lambda _, checked: list(generated.commands(checked, uri)))
        return [
            types.CodeLens(types.Range(header.start, header.start), command)
            for header, command in found or ()
        ]

    def show_generated(self, name: str, source: str) -> None:
        file = self._scratch / f"{name.partition(':')[0]}_generated.py"
        file.write_text(source, encoding="utf-8")
        if self.supports("window.show_document.support"):
            self.window_show_document(types.ShowDocumentParams(file.as_uri(), take_focus=True))
        else:
            self.tell(f"the generated source is in {file}", types.MessageType.Info)

    def tell(self, message: str, kind: types.MessageType) -> None:
        self.window_show_message(types.ShowMessageParams(kind, f"mathflow: {message}"))


async def _show_source(ls: Server, uri: str, name: str) -> str | None:
    try:
        source = await ls.answer(
            uri, lambda session, checked: session.generated_source(checked, name)
        )
    except asyncio.CancelledError:
        ls.tell(_OVERTAKEN, types.MessageType.Warning)
        return None
    except generated.NoSource as reason:
        ls.tell(str(reason), types.MessageType.Warning)
        return None
    if source:
        ls.show_generated(name, source)
    return source


async def _annotate(ls: Server, uri: str) -> None:
    def edit_for(session: Session, checked: Checked) -> types.WorkspaceEdit:
        return session.annotated(checked, lambda: not ls.documents.is_current(checked.document))

    try:
        edit = await ls.answer(uri, edit_for)
    except asyncio.CancelledError:
        ls.tell(_OVERTAKEN, types.MessageType.Warning)
        return
    if edit and edit.changes:
        await ls.workspace_apply_edit_async(types.ApplyWorkspaceEditParams(edit, "Annotate"))
    else:
        ls.tell("found no missing tensor type that the code determines", types.MessageType.Info)


class _Editor:
    """Carries what the worker's thread has to say over to the event loop."""

    def __init__(self, server: Server, loop: asyncio.AbstractEventLoop) -> None:
        self._server, self._loop = server, loop

    def publish(self, report: types.PublishDiagnosticsParams) -> None:
        self._send(self._server.text_document_publish_diagnostics, report)

    def warn(self, message: str) -> None:
        self._send(self._server.tell, message, types.MessageType.Warning)

    def fault(self, fault: BaseException) -> None:
        message = f"{fault!r}. This is a fault in mathflow; please report it."
        self._send(self._server.tell, message, types.MessageType.Error)

    def refresh_hints(self) -> None:
        if self._server.supports("workspace.inlay_hint.refresh_support"):
            self._send(self._server.workspace_inlay_hint_refresh, None)

    def _send(self, method: Callable[..., object], *arguments: object) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(method, *arguments)


def serve() -> bool:
    """Serve on stdio until the editor leaves, and tell whether it asked to shut down first."""
    # pygls warns of what is ordinary, such as cancelling a request that was just answered.
    logging.getLogger("pygls").setLevel(logging.ERROR)
    with TemporaryDirectory(prefix="mathflow-") as scratch:
        server = Server(Path(scratch))
        try:
            # pygls closes its output at the end, so it gets a copy.
            server.start_io(stdout=os.fdopen(os.dup(sys.stdout.fileno()), "wb"))
        finally:
            server.stop_checking()
    return server.was_shut_down
