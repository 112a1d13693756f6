"""Inlay hints: the type of each tensor that is assigned or returned, and each layer's output."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple, TypeGuard

from lsprotocol import types

from mathflow import diagnostics
from mathflow.check import keras_models, listings
from mathflow.check.spans import Spans
from mathflow.check.syntax.source import deep_recursion
from mathflow.lsp.checked import Checked, Point
from mathflow.lsp.documents import Document, Page
from mathflow.lsp.moves import Moves

# What may follow a layer that has a line to itself, as in `model.add(Dense(10))`.
_CLOSING = re.compile(r"[\]),]*(?=\s*(#|$))")
_LONGEST = 50


class Hint(NamedTuple):
    point: Point
    label: str


class Hints:
    """One document's hints through its edits. Half-typed code keeps those of the last good text."""

    def __init__(self, checked: Checked) -> None:
        self._good = self._latest = _Found(checked)

    def update(self, checked: Checked) -> None:
        before, self._latest, was_good = self._latest, _Found(checked), self._latest is self._good
        # A cell that stays broken while others are edited must not hold back their hints.
        edited = _codes(checked.document) - _codes(before.checked.document)
        is_half_typed = edited <= _broken_codes(checked) if edited else not was_good
        if not (checked.analysis.is_unreadable and is_half_typed):
            self._good = self._latest

    def within(self, page: Page, wanted: types.Range) -> list[types.InlayHint]:
        hints = {hint.point[1:]: hint.label for hint in self._latest.on(page.uri)}
        if self._latest is not self._good:
            hints.update(self._kept(page))
        placed = [(page.text.position(*place), label) for place, label in sorted(hints.items())]
        return [
            types.InlayHint(at, label, types.InlayHintKind.Type, padding_left=label[0] != ":")
            for at, label in placed
            if wanted.start <= at <= wanted.end
        ]

    def _kept(self, page: Page) -> Iterator[tuple[tuple[int, int], str]]:
        if old := self._good.on(page.uri):
            moves = Moves(old[0].point.page.text.lines, page.text.lines)
            for point, label in old:
                if place := moves.of(point.line, point.column):
                    yield place, label


def _codes(document: Document) -> set[str]:
    return {cell.code for cell in document.cells.values()}


def _broken_codes(checked: Checked) -> set[str]:
    broken = {d.cell for d in checked.analysis.diagnostics if d.code == diagnostics.SYNTAX}
    return {cell.code for number, cell in checked.document.cells.items() if number in broken}


class _Found:
    """The hints of one analysis, which are worked out only if the editor asks for them."""

    def __init__(self, checked: Checked) -> None:
        self.checked = checked

    def on(self, uri: str) -> list[Hint]:
        return [hint for hint in self._all if hint.point.page.uri == uri]

    @cached_property
    def _all(self) -> list[Hint]:
        with deep_recursion():
            return [*_of_statements(self.checked), *_of_layers(self.checked)]


def _of_statements(checked: Checked) -> Iterator[Hint]:
    if not (source := checked.analysis.source):
        return
    annotations: dict[ast.AST, ast.expr] = {
        node.target: node.annotation
        for node in ast.walk(source.tree)
        if isinstance(node, ast.AnnAssign)
    }
    literals = _as_tensors(checked.analysis.spans, source.tree)
    for typed in checked.analysis.spans.types:
        if not (typed.is_assigned or isinstance(typed.node, ast.Return)):
            continue
        annotation = annotations.get(typed.node)
        # `x: Float32[B, 2]` says it already, and `x: tf.Tensor` does not.
        if isinstance(annotation, ast.Subscript) or getattr(typed.node, "id", "") == "_":
            continue
        if shapes := _in_brief([*typed.values, *literals.get(typed.node, ())]):
            end = checked.extent(source.span(annotation) if annotation else typed.span).end
            yield Hint(end, f": {shapes}" if typed.is_assigned else f"→ {shapes}")


def _in_brief(values: list[object]) -> str:
    """A helper's types differ from call to call. Hover has room for them, and a line has not."""
    whole = listings.tensor_types(values)
    if len(whole) <= _LONGEST:
        return whole
    kinds = dict.fromkeys(filter(None, (listings.tensor_types([value]) for value in values)))
    best_known = min(kinds, key=lambda kind: kind.count("None") + kind.count("..."))
    return best_known + " | ..." * (len(kinds) > 1)


def _as_tensors(spans: Spans, tree: ast.Module) -> dict[ast.AST, list[object]]:
    """Return the types that a model's lists take where they are used, by their assignment."""
    uses = {typed.node: typed.values for typed in spans.literals}
    found: defaultdict[ast.AST, list[object]] = defaultdict(list)
    for function in ast.walk(tree) if uses else ():
        if isinstance(function, ast.FunctionDef):
            lists: dict[str, ast.AST] = {}
            for node in sorted(filter(_is_assignment_or_name, ast.walk(function)), key=_end):
                match node:
                    case ast.Assign([ast.Name(name) as target], ast.List()):
                        lists[name] = target
                    case ast.Assign([ast.Name(name)]):
                        lists.pop(name, None)
                    case ast.Name(name) if name in lists:
                        found[lists[name]] += uses.get(node, ())
    return found


def _is_assignment_or_name(node: ast.AST) -> TypeGuard[ast.Assign | ast.Name]:
    return isinstance(node, ast.Assign | ast.Name)


def _end(node: ast.Assign | ast.Name) -> tuple[int, int, bool]:
    """An assignment takes effect after the names in it are read."""
    return node.end_lineno or 0, node.end_col_offset or 0, isinstance(node, ast.Assign)


def _of_layers(checked: Checked) -> Iterator[Hint]:
    for span, shapes in keras_models.sequential_layers(checked.analysis.keras_models).items():
        if checked.is_here(span.file):
            end = checked.extent(span).end
            closing = _CLOSING.match(end.page.text.line(end.line), end.column)
            point = end._replace(column=closing.end()) if closing else end
            yield Hint(point, f"→ {listings.alternatives(shapes)}")
