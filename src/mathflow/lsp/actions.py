"""Code actions: what can be done at a range."""

from __future__ import annotations

from lsprotocol import types

from mathflow.lsp import generated
from mathflow.lsp.checked import Checked

KINDS: list[str] = []


def at(checked: Checked, params: types.CodeActionParams) -> list[types.CodeAction]:
    return [
        types.CodeAction(command.title, command=command)
        for header, command in generated.commands(checked, params.text_document.uri)
        if _touches(header, params.range) and not params.context.only
    ]


def _touches(one: types.Range, other: types.Range) -> bool:
    return one.start.line <= other.end.line and other.start.line <= one.end.line
