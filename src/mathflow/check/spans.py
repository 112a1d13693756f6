"""What the checker knew at each span of a file, for `explain` and the editor."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias, TypeVar

from mathflow.check.runs import Run, runs_in
from mathflow.check.semantics import containers
from mathflow.check.state.observations import (
    Assigned,
    Context,
    Lifted,
    Lost,
    Observation,
    Seen,
    Summarised,
)
from mathflow.check.state.values import Bound, Function, Value
from mathflow.check.state.work import RanLoop, Work
from mathflow.check.syntax import names
from mathflow.check.syntax.source import Source
from mathflow.ops.checks import provenance
from mathflow.shapes.origin import Origin, Span
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

Log: TypeAlias = list[tuple[Context, ast.AST, Observation]]
_O = TypeVar("_O", bound=Observation)
_N = TypeVar("_N", bound=ast.AST)
_MOST_SHOWN = 3


@dataclass(frozen=True)
class Typed:
    """An expression, or a variable where it is assigned, with its value on each visit."""

    span: Span
    node: ast.AST
    values: tuple[Value, ...]
    is_assigned: bool

    @property
    def tensors(self) -> list[Tensor]:
        leaves = (leaf for value in self.values for leaf in containers.leaves(value))
        return [leaf for leaf in leaves if isinstance(leaf, Tensor)]

    @property
    def text(self) -> str:
        """Its type, as an annotation would write it. A helper's differs from call to call."""
        kinds = list(dict.fromkeys(map(containers.format_type, self.values)))
        known = [kind for kind in kinds if kind != "Any"] or kinds
        return " | ".join(known[:_MOST_SHOWN] + ["..."] * (len(known) > _MOST_SHOWN))

    @property
    def models(self) -> list[Span]:
        """Where each `@mf.model` that it stands for is defined."""
        values = (value.function if isinstance(value, Bound) else value for value in self.values)
        models = (v for v in values if isinstance(v, Function) and v.role == "model")
        return list(dict.fromkeys(model.source.span(model.node) for model in models))

    @property
    def origins(self) -> tuple[str, ...]:
        """Notes on where its sizes came from."""
        axes = (axis for tensor in self.tensors[:1] for axis in tensor.shape)
        return provenance(axis for axis in axes if isinstance(axis, Size))


class Spans:
    """Sorts what evaluations observed by where in one file they did."""

    def __init__(self, source: Source, logs: Iterable[Log]) -> None:
        self._source, self._logs = source, list(logs)

    def runs(self, file: str) -> dict[int, list[Run]]:
        """Return the runs of the functions of this file, or of one that it imports."""
        return runs_in(self._logs, file)

    def _observed(self, *kinds: type[_O]) -> Iterator[tuple[ast.AST, _O]]:
        for log in self._logs:
            for context, node, observation in log:
                if isinstance(observation, kinds) and self._is_here(context, node):
                    yield node, observation

    def _is_here(self, context: Context, node: ast.AST) -> bool:
        home = context.function is None or context.function.source is self._source
        return home and hasattr(node, "lineno")

    @cached_property
    def types(self) -> list[Typed]:
        """All that was evaluated, in the order of the source."""
        values: defaultdict[tuple[ast.AST, bool], list[Value]] = defaultdict(list)
        for node, seen in self._observed(Seen):
            values[node, False].append(seen.value)
        for node, assigned in self._observed(Assigned):
            values[node, True].append(assigned.value)
        found = (
            Typed(self._source.span(node), node, tuple(visits), is_assigned)
            for (node, is_assigned), visits in values.items()
        )
        return sorted(found, key=lambda typed: typed.span)

    @cached_property
    def parameters(self) -> list[Typed]:
        """The parameters of the functions that ran, with the argument of each call."""
        values: defaultdict[ast.arg, list[Value]] = defaultdict(list)
        for context in dict.fromkeys(context for log in self._logs for context, _, _ in log):
            if context.function and context.function.source is self._source:
                for node in names.parameters(context.function.node.args):
                    values[node] += (c[node.arg] for c in context.arguments if node.arg in c)
        return self._typed(values)

    @cached_property
    def literals(self) -> list[Typed]:
        """Where a model uses a list as a tensor, with the tensor's type."""
        values: defaultdict[ast.AST, list[Value]] = defaultdict(list)
        for node, lifted in self._observed(Lifted):
            values[node].append(lifted.type)
        return self._typed(values)

    def _typed(self, values: Mapping[_N, list[Value]]) -> list[Typed]:
        return [Typed(self._source.span(n), n, tuple(seen), False) for n, seen in values.items()]

    def at(self, line: int, column: int) -> Typed | None:
        """Return the innermost expression at a place, whose column counts UTF-8 bytes."""
        around = [
            typed
            for typed in self.types
            if isinstance(typed.node, ast.expr)
            and typed.span[1:3] <= (line, column) < typed.span[3:5]
        ]
        return max(around, key=_narrowness, default=None)

    @cached_property
    def losses(self) -> list[Origin]:
        """Where shapes were lost, and why."""
        reasons = {self._source.span(node): lost.reason for node, lost in self._observed(Lost)}
        return [Origin(reasons[span], span) for span in sorted(reasons)]

    @property
    def summaries(self) -> list[tuple[Span, Summarised]]:
        """Each call of a Keras model's `summary`."""
        return [(self._source.span(node), seen) for node, seen in self._observed(Summarised)]

    @cached_property
    def operations(self) -> int:
        """The number of places at which an op, a layer or a model was held to its rule."""
        return len({node for node, work in self._observed(Work) if not isinstance(work, RanLoop)})


def _narrowness(typed: Typed) -> tuple[int, ...]:
    span = typed.span
    return span.line, span.column, -span.end_line, -span.end_column, typed.is_assigned
