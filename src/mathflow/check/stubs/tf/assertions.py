"""`tf.debugging.assert_shapes`, which both checks shapes and tells them."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from mathflow.check.contracts import making
from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers, variables
from mathflow.check.state import patterns
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.registry import implements
from mathflow.ops.checks import Checks
from mathflow.ops.values import Problem, Unknown, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.conditions import equal
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor, format_shape

_ANY_SIZE = (None, ".")
_LEADING_AXES = (..., "*")


class _Assertion:
    """One call, in which each name stands for the size of the first axis that has it."""

    def __init__(self, ev: Evaluator, node: ast.AST) -> None:
        self.ev, self.sizes = ev, dict[Value, Size]()
        # Names are declared by the function that is being read for any arguments.
        declares = len(ev.frames) == 1 and ev.frame.function is not None and not ev.proving
        span = ev.frame.source.span(node)
        self.factory = making.ValueFactory(ev, ev.frame.bindings, "", span, declare=declares)
        self.factory.may_be_fixed = declares

    def check(self, tensor: Tensor, spec: tuple[Value, ...]) -> None:
        written = ", ".join("..." if part is ... else str(part) for part in spec)
        c = Checks("assert_shapes", self.ev.solver)
        c.subject = f"the shape {format_shape(tensor.shape)} is asserted to be ({written})"
        is_open = bool(spec) and spec[0] in _LEADING_AXES
        # A scalar passes for a vector of one, and the other way round.
        wanted, shape = spec[is_open:] or (1,) * (not is_open), tensor.shape or (Size.of(1),)
        sizes = c.last(shape, len(wanted))[1] if is_open else c.exactly(shape, len(wanted), "it")
        for size, part in zip(sizes, wanted, strict=True):
            expected = self._known(part)
            if expected is not None:
                c.require(equal(size, expected), f"{size} is not {expected}", size, expected)
            elif isinstance(part, str) and part not in _ANY_SIZE:
                self.sizes[part] = size

    def _known(self, part: Value) -> Size | None:
        if isinstance(part, int | Size):
            return Size.of(part)
        if isinstance(part, str) and part.isdecimal():
            return Size.of(int(part))
        return self.sizes.get(part) if isinstance(part, str) else None

    def tensor(self, spec: tuple[Value, ...]) -> Tensor:
        """Return the type that the assertion gives to a value of which nothing was known."""
        origin = self.ev.solver.origin
        axes: list[Size | Batch] = []
        for part in spec:
            known = self._known(part)
            if known is None and isinstance(part, str) and part.isidentifier():
                known = self.sizes[part] = self.factory.size(patterns.dim(part), ())
            size = (Size.fresh() if known is None else known).with_origin(origin)
            axes.append(Batch() if part in _LEADING_AXES else size)
        return Tensor.of(dtypes.ANY, axes)


def _entries(
    ev: Evaluator, call: Invocation, shapes: Value
) -> Iterator[tuple[Value, tuple[Value, ...], ast.expr | None]]:
    """Yield each tensor with its spec, and with its syntax where the list is written out."""
    pairs, syntax = containers.parts(shapes), call.syntax.get(0) or call.syntax.get("shapes")
    rows = syntax.elts if isinstance(syntax, ast.List | ast.Tuple) else []
    for index, pair in enumerate(pairs):
        row = rows[index] if len(rows) == len(pairs) else None
        if len(parts := containers.parts(pair)) == 2 and parts[1] is not None:
            spec = containers.spread(ev, parts[1], call.node)
            if isinstance(spec, tuple) and not any(isinstance(part, Batch) for part in spec):
                yield parts[0], spec, row.elts[0] if isinstance(row, ast.Tuple) else None


def _has_no_shape(value: Value) -> bool:
    axes = value.shape if isinstance(value, Tensor) else ()
    return len(axes) == 1 and isinstance(axes[0], Batch) and not axes[0].declared


@implements("tf.debugging.assert_shapes")
def _assert_shapes(
    ev: Evaluator, call: Invocation, shapes: Value, *more: Value, **options: Value
) -> Value:
    assertion, entries = _Assertion(ev, call.node), list(_entries(ev, call, shapes))
    ev.solver.origin = ev.origin("the assertion", call.node)
    for value, spec, syntax in entries:
        try:
            if isinstance(value, Tensor):
                assertion.check(value, spec)
        except Problem as problem:
            return ev.refuse(syntax or call.node, problem)
        except UnknownResult:
            continue
    for value, spec, syntax in entries:
        if (
            not isinstance(syntax, ast.Name)
            or ev.frame.scope.owner(syntax.id) is not ev.frame.scope
        ):
            continue
        is_open = isinstance(value, Unknown) or _has_no_shape(value)
        # A scalar and a vector of one pass for each other, so neither spec tells the rank.
        if is_open and spec not in ((), (1,), ("1",)):
            told = assertion.tensor(spec)
            variables.bind(ev, syntax.id, told.with_dtype(getattr(value, "dtype", told.dtype)))
    return ev.unknown(call.node, "this is an assertion")
