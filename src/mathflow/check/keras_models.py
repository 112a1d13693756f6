"""The Keras models that a file's plain code builds, for `mathflow explain` and `mathflow graph`."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from mathflow.check.model_summary import ModelSummary
from mathflow.check.spans import Spans, Typed
from mathflow.check.stubs.keras import models
from mathflow.check.stubs.keras.summaries import summarise
from mathflow.shapes.origin import Span


class KerasModel(NamedTuple):
    summary: ModelSummary
    # Where `summary()` is called, or else the last place that assigns or returns it.
    span: Span
    # The variables that it is assigned to, in the order of the source.
    variables: tuple[str, ...]
    # The call that makes it.
    made: Span | None


def built_in(spans: Spans) -> list[KerasModel]:
    """Return each model as it is at each call of `summary()`, and as it ends up if that differs."""
    variables: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
    last: dict[Hashable, tuple[models.Model, Span]] = {}
    for model, span, name in _kept(spans):
        last[_key(model)] = model, span
        variables[_key(model)] |= dict.fromkeys([name] if name else [])
    shown: dict[Hashable, KerasModel] = {}
    # For each call that makes models, the outlines of those that are shown.
    outlines: defaultdict[Span | None, dict[Hashable, bool]] = defaultdict(dict)

    def show(model: models.Model, summary: ModelSummary, span: Span) -> None:
        names = tuple(variables[_key(model)])
        found = KerasModel(summary, span, names, model.identity.span)
        shown.setdefault((span, _outline(summary)), found)
        outlines[model.identity.span][_outline(summary)] = summary.is_complete

    for span, seen in spans.summaries:
        if summarised := models.describe(seen.model):
            show(summarised, seen.summary, span)
    final = [(model, summarise(model), span) for model, span in last.values()]
    # A function is read on unknown arguments too, and the model that it then makes says less.
    for model, summary, span in sorted(final, key=lambda found: not found[1].is_complete):
        known = outlines[model.identity.span]
        if _outline(summary) not in known and (summary.is_complete or not any(known.values())):
            show(model, summary, span)
    return sorted(shown.values(), key=lambda model: model.span)


def sequential_layers(built: Iterable[KerasModel]) -> dict[Span, list[str]]:
    """Return the output shapes of each layer of a sequential model, which no expression holds."""
    shapes: defaultdict[Span, dict[str, None]] = defaultdict(dict)
    for model in built:
        for row in (model.summary.is_sequential and model.summary.rows) or ():
            if row.span and row.output_shape != "?":
                shapes[row.span][row.output_shape] = None
    return {span: list(found) for span, found in shapes.items()}


def held_by(typed: Typed, built: list[KerasModel]) -> KerasModel | None:
    """Return the model that a variable holds, as it ends up."""
    made = {model.identity.span for model in map(models.describe, typed.values) if model}
    return next((model for model in reversed(built) if model.made and model.made in made), None)


def _kept(spans: Spans) -> Iterator[tuple[models.Model, Span, str | None]]:
    """Yield the models that variables hold and functions return, and not those inside layers."""
    for typed in spans.types:
        name = typed.node.id if typed.is_assigned and isinstance(typed.node, ast.Name) else None
        for value in typed.values if name or isinstance(typed.node, ast.Return) else ():
            if model := models.describe(value):
                yield model, typed.span, name


def _key(model: models.Model) -> Hashable:
    """Where branches meet, a model's object is copied, but the copies share this."""
    return id(model.identity.state)


def _outline(summary: ModelSummary) -> Hashable:
    """All but the automatic names, which differ each time that the same code builds a model."""
    rows = tuple(row._replace(name="") for row in summary.rows or ())
    return rows, summary.parameters, summary.trainable_parameters
