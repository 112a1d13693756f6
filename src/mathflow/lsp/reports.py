"""Diagnostics, as the protocol has them."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TypeAlias

from lsprotocol import types

from mathflow.diagnostics import Diagnostic
from mathflow.lsp.checked import Checked, extent_in
from mathflow.lsp.documents import Page
from mathflow.shapes.origin import Mention

# Gives the page of a script, open or on disk, if it can be read.
PageOf: TypeAlias = Callable[[str], Page | None]

_SEVERITIES = {
    "error": types.DiagnosticSeverity.Error,
    "warning": types.DiagnosticSeverity.Warning,
    "note": types.DiagnosticSeverity.Information,
}


def by_page(checked: Checked, page_of: PageOf) -> list[types.PublishDiagnosticsParams]:
    """Return a list for each page, since only an empty one clears what the editor shows."""
    pages = [page for page in checked.document.pages if page.is_python]
    found: dict[str, list[types.Diagnostic]] = {page.uri: [] for page in pages}
    for diagnostic in checked.analysis.diagnostics if pages else ():
        page = checked.reported(diagnostic.span, diagnostic.cell).start.page
        found[page.uri].append(report(checked, diagnostic, page_of))
    return [types.PublishDiagnosticsParams(p.uri, found[p.uri], p.version) for p in pages]


def report(checked: Checked, diagnostic: Diagnostic, page_of: PageOf) -> types.Diagnostic:
    related = [
        types.DiagnosticRelatedInformation(location, mention.text or "here")
        for mention in dict.fromkeys(diagnostic.related)
        if (location := _location(checked, mention, page_of))
    ]
    return types.Diagnostic(
        range=checked.reported(diagnostic.span, diagnostic.cell).range,
        message="\n".join(map(checked.readable, (diagnostic.message, *diagnostic.details))),
        severity=_SEVERITIES[diagnostic.severity_under(checked.settings.strict)],
        code=diagnostic.code,
        source="mathflow",
        related_information=related or None,
    )


def _location(checked: Checked, mention: Mention, page_of: PageOf) -> types.Location | None:
    if checked.is_here(mention.span.file):
        return checked.reported(mention.span, mention.cell).location
    page = page_of(os.path.abspath(mention.span.file))
    return extent_in(page, mention.span).location if page else None
