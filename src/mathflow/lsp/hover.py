"""What is known of the code under the pointer."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple, TypeAlias

from lsprotocol import types

from mathflow.check import keras_models, listings
from mathflow.check.analysis import Analysis
from mathflow.check.keras_models import KerasModel
from mathflow.check.model_summary import LayerRow
from mathflow.check.spans import Spans, Typed
from mathflow.check.syntax import names
from mathflow.check.syntax.source import Source, deep_recursion
from mathflow.lsp.checked import Checked
from mathflow.shapes.origin import Note, Span

# Checks another file, in which a model that is used here is defined.
Analyse: TypeAlias = Callable[[Path], Analysis]

_DEF = re.compile(rb"\s*def\s+([^\s(\[]+)")
# What Markdown would not show as it is, outside the `code` that messages have.
_MARKUP = re.compile(r"`[^`\n]+`|([\\`*_<>\[\]&~$])")
_MOST_LAYERS = 40


class _Answer(NamedTuple):
    span: Span
    code: str
    notes: list[str]


def at(
    checked: Checked, params: types.HoverParams, analyse: Analyse, kind: types.MarkupKind
) -> types.Hover | None:
    source = checked.analysis.source
    place = checked.in_source(params.text_document.uri, params.position)
    if not source or not place:
        return None
    # JupyterLab takes the right half of a name's last letter for the place after it.
    before = source.line(place[0]).encode(errors="replace")[: max(place[1], 0)]
    places = [place, (place[0], place[1] - 1)] if before[-1:].isalnum() else [place]
    with deep_recursion():
        answers = (_answers(checked.analysis, source, each, analyse) for each in places)
        answer = next(chain.from_iterable(answers), None)
    if not answer:
        return None
    parts = [answer.code, *map(checked.worded, answer.notes)]
    if kind == types.MarkupKind.Markdown:
        parts = [_fenced(parts[0]), *map(_escaped, parts[1:])]
    content = types.MarkupContent(kind, "\n\n".join(parts))
    return types.Hover(content, checked.extent(answer.span).range)


def _answers(
    analysis: Analysis, source: Source, place: tuple[int, int], analyse: Analyse
) -> Iterator[_Answer]:
    """Yield what there is to say of a place, the most particular first."""
    for name, model in analysis.models.items():
        if _covers(span := _name_span(source, model.function.node), place):
            yield _of_model(span, name, analysis)
    for node in ast.walk(source.tree):
        if isinstance(node, ast.FunctionDef) and node.lineno == place[0]:
            yield from _of_function(node, analysis.spans, source, place)
    for typed in _around(analysis.spans, place):
        for definition in typed.models:
            home = analysis if definition.file == source.path else analyse(Path(definition.file))
            for name, model in home.models.items():
                if model.function.node.lineno == definition.line:
                    yield _of_model(typed.span, name, home)
        if built := keras_models.held_by(typed, analysis.keras_models):
            yield _of_keras_model(typed.span, built)
        if shapes := listings.known_types(typed.values):
            yield _Answer(typed.span, _labelled(shapes, typed.node, source), list(typed.origins))
        for built in analysis.keras_models:
            for row in built.summary.rows or ():
                if row.span == typed.span:
                    yield _Answer(typed.span, _layer_lines([row])[0], [])
        for loss in analysis.spans.losses:
            if loss.span == typed.span:
                yield _Answer(typed.span, "unknown", [f"The shape is lost here: {loss.text}"])


def _around(spans: Spans, place: tuple[int, int]) -> Iterator[Typed]:
    """Yield the expression at a place, and then the call in whose name the place lies."""
    yield from (t for t in (*spans.parameters, *spans.literals) if _covers(t.span, place))
    if innermost := spans.at(*place):
        yield innermost
        for outer in spans.types:
            if isinstance(outer.node, ast.Call) and innermost.node in _dotted(outer.node.func):
                yield outer


def _dotted(node: ast.expr) -> list[ast.expr]:
    """Return `a.b.c`, `a.b` and `a`."""
    return [node, *_dotted(node.value)] if isinstance(node, ast.Attribute) else [node]


def _labelled(shapes: str, node: ast.AST, source: Source) -> str:
    if isinstance(node, ast.arg):
        return f"{node.arg}: {shapes}"
    name = source.short_text(node) if isinstance(node, ast.Name | ast.Attribute) else None
    return f"{name}: {shapes}" if name else shapes


def _covers(span: Span, place: tuple[int, int]) -> bool:
    return span[1:3] <= place < span[3:5]


def _name_span(source: Source, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda) -> Span:
    found = _DEF.match(source.line(node.lineno).encode(errors="replace"))
    start, end = found.span(1) if found else (0, 0)
    return Span(source.path, node.lineno, start, node.lineno, end)


def _of_model(span: Span, name: str, analysis: Analysis) -> _Answer:
    model = analysis.models[name]
    notes: list[str] = [
        Note(f"Requires `{needed}`", Note(", for ", needed.origin) if needed.origin else "")
        for needed in (*model.requirements, *model.other_requirements)
    ]
    nothing = [] if model.failed else ["Holds for all sizes."]
    return _Answer(span, f"def {name.partition(':')[0]}{model.type}", notes or nothing)


def _of_function(
    node: ast.FunctionDef, spans: Spans, source: Source, place: tuple[int, int]
) -> Iterator[_Answer]:
    """A function that is no model has the types that it was seen to take and give."""
    taken = {typed.node: listings.known_types(typed.values) for typed in spans.parameters}
    returns = set(_returns(node))
    given = listings.known_types(v for t in spans.types if t.node in returns for v in t.values)
    parameters = {p.arg: taken.get(p) for p in names.parameters(node.args)}
    if _covers(span := _name_span(source, node), place) and (given or any(parameters.values())):
        listed = ", ".join(f"{name}: {kind}" if kind else name for name, kind in parameters.items())
        yield _Answer(span, f"def {node.name}({listed})" + f" -> {given}" * bool(given), [])


def _returns(node: ast.AST) -> Iterator[ast.Return]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child
        elif not isinstance(child, ast.FunctionDef | ast.expr):
            yield from _returns(child)


def _of_keras_model(span: Span, model: KerasModel) -> _Answer:
    summary = model.summary
    rows = list(summary.rows or ())
    lines = [f"{summary.name}: {summary.title}", *_layer_lines(rows[:_MOST_LAYERS])]
    notes = [f"And {len(rows) - _MOST_LAYERS} more layers."] * (len(rows) > _MOST_LAYERS)
    if summary.parameters is not None:
        trainable = summary.trainable_parameters
        some = "" if trainable in (None, summary.parameters) else f", {trainable:,} trainable"
        notes.append(f"{summary.parameters:,} parameters{some}")
    return _Answer(span, "\n".join(lines), notes)


def _layer_lines(rows: list[LayerRow]) -> list[str]:
    title = max((len(row.title) for row in rows), default=0)
    shape = max((len(row.output_shape) for row in rows), default=0)
    return [
        f"{row.title:{title}} → {row.output_shape:{shape}}{_count(row)}".rstrip() for row in rows
    ]


def _count(row: LayerRow) -> str:
    return f"  # {row.parameters:,} parameters" if row.parameters else ""


def _fenced(code: str) -> str:
    """A model's name is the user's text, and must not be able to end the block."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}python\n{code}\n{fence}"


def _escaped(note: str) -> str:
    return _MARKUP.sub(lambda found: f"\\{found[1]}" if found[1] else found[0], note)
