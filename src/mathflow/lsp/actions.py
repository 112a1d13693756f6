"""Code actions: quick fixes, annotating, and the way to a model's generated source.

Editors ask for these whenever the cursor moves, so libcst is imported only where there is an edit
to make.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from lsprotocol import types

from mathflow.check.syntax.source import deep_recursion
from mathflow.lsp import generated, reports
from mathflow.lsp.checked import Checked

if TYPE_CHECKING:
    from mathflow.rewrite.edits import Edit

_QUICK_FIX = "quickfix"
_ANNOTATE = "source.annotate"
KINDS = [_QUICK_FIX, _ANNOTATE]
# Its argument is the URI of a page. Annotating checks a file many times, so it waits to be chosen.
ANNOTATE_COMMAND = "mathflow.annotate"
_DEF = re.compile(r"^[ \t]*def\b", re.MULTILINE)


def at(
    checked: Checked, params: types.CodeActionParams, page_of: reports.PageOf
) -> list[types.CodeAction]:
    uri, only, found = params.text_document.uri, params.context.only, list[types.CodeAction]()
    if not only or _is_among(_QUICK_FIX, only):
        with deep_recursion():
            found += _quick_fixes(checked, uri, params.range, page_of)
    if not only:
        found += (
            types.CodeAction(command.title, command=command)
            for header, command in generated.commands(checked, uri)
            if _touches(header, params.range)
        )
    if _offers_annotating(checked, params):
        command = types.Command("Annotate tensor types in this file", ANNOTATE_COMMAND, None, [uri])
        found.append(types.CodeAction(command.title, _ANNOTATE, command=command))
    return found


def _offers_annotating(checked: Checked, params: types.CodeActionParams) -> bool:
    """It is offered on each `def`, and anywhere to an editor that asks for source actions."""
    if not (source := checked.analysis.source):
        return False
    if params.context.only:
        return _is_among(_ANNOTATE, params.context.only) and bool(_DEF.search(source.text))
    text = checked.document.page(params.text_document.uri).text
    return bool(_DEF.match(text.line(params.range.start.line)))


def _quick_fixes(
    checked: Checked, uri: str, wanted: types.Range, page_of: reports.PageOf
) -> Iterator[types.CodeAction]:
    source, diagnostics = checked.analysis.source, checked.analysis.diagnostics
    for diagnostic in diagnostics:
        place = checked.reported(diagnostic.span, diagnostic.cell).location
        if source and diagnostic.suggestions and place.uri == uri and _touches(place.range, wanted):
            from mathflow.rewrite.fixes import fixes_for

            for fix in fixes_for(source, diagnostic, diagnostics):
                yield types.CodeAction(
                    fix.title,
                    _QUICK_FIX,
                    [reports.report(checked, diagnostic, page_of)],
                    # Editors apply a preferred fix without asking, which must not decide a choice.
                    is_preferred=fix.is_certain,
                    edit=workspace_edit(checked, fix.edits),
                )


def workspace_edit(checked: Checked, edits: Iterable[Edit]) -> types.WorkspaceEdit:
    changes: defaultdict[str, list[types.TextEdit]] = defaultdict(list)
    for edit in edits:
        extent = checked.reported(edit.span, edit.cell)
        page = extent.start.page
        line_end = re.search(r"\r\n|\r|\n", page.text.content)
        text = edit.text.replace("\n", line_end[0] if line_end else "\n")
        changes[page.uri].append(types.TextEdit(extent.range, text))
    return types.WorkspaceEdit(dict(changes))


def _is_among(kind: str, wanted: Iterable[str]) -> bool:
    """Kinds nest: to ask for `source` is to ask for `source.annotate` too."""
    return any(f"{kind}.".startswith(f"{prefix}.") for prefix in wanted)


def _touches(one: types.Range, other: types.Range) -> bool:
    return one.start.line <= other.end.line and other.start.line <= one.end.line
