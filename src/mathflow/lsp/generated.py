"""Showing the TensorFlow source that a model compiles to."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from lsprotocol import types

from mathflow.check.analysis import Analysis
from mathflow.check.expansion import errors_with_callees
from mathflow.errors import SourceError
from mathflow.lsp.checked import Checked

# Its arguments are the URI of a page, and the name of a model as `mathflow emit` takes it.
COMMAND = "mathflow.showSource"


class NoSource(Exception):
    """A model has no generated source. The message is for the user."""


def commands(checked: Checked, uri: str) -> Iterator[tuple[types.Range, types.Command]]:
    """Yield the lines from each model's first decorator to its `def`, with its command."""
    for name, model in checked.analysis.models.items():
        node, source = model.function.node, model.function.source
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        header = checked.extent(source.span(node)._replace(line=first))
        if header.start.page.uri == uri:
            yield header.range, types.Command("Show generated source", COMMAND, None, [uri, name])


def source_of(analysis: Analysis, path: Path, name: str) -> str:
    # Only a user who asks pays for importing libcst.
    from mathflow.rewrite import generate

    if analysis.is_unreadable and name not in analysis.models:
        raise NoSource("there is no generated source while the code has a syntax error")
    if not (model := analysis.models.get(name)):
        raise NoSource(f"{path.name} has no model `{name}`")
    if errors := errors_with_callees([model]):
        raise NoSource(f"`{name}` has no generated source until it is right: {errors[0].message}")
    try:
        return generate(model).source
    except SourceError as refusal:
        reason = refusal.diagnostics[0].message if refusal.diagnostics else refusal
        raise NoSource(f"`{name}` cannot be compiled: {reason}") from None
