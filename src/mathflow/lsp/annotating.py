"""`mathflow annotate` on an editor's unsaved text. Importing this imports libcst."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from mathflow.check.workspace import Cancelled
from mathflow.lsp.documents import Document
from mathflow.rewrite.annotating.annotator import annotate
from mathflow.rewrite.drafts import Draft
from mathflow.rewrite.edits import Edit
from mathflow.rewrite.revision import Revision, Version


def edits_for(
    document: Document,
    others: Iterable[Document],
    importers: Iterable[Path],
    cancelled: Callable[[], bool],
) -> Sequence[Edit]:
    """The calls in `importers` count too, and must check as before."""
    revision = _Revision([document, *others], cancelled)
    revision.survey(((path, False) for path in importers), bool)
    if not annotate(revision, [document.path], show=lambda done: None):
        return ()
    (edits,) = revision.drafts[document.path].rounds
    return edits


class _Revision(Revision):
    def __init__(self, documents: Iterable[Document], cancelled: Callable[[], bool]) -> None:
        super().__init__("all")
        self._cancelled = cancelled
        for document in documents:
            # The editor saves the file, so its bytes on disk do not matter.
            self.drafts[document.path] = Draft(b"", "utf-8", document.buffer)
            self._workspace.set_text(document.path, document.buffer)

    def version(self, path: Path, draft: Draft, *, alone: bool = False) -> Version:
        if self._cancelled():
            raise Cancelled
        return super().version(path, draft, alone=alone)
