"""Converting literals to tensors, and checking trusted types, in the generated code."""

from __future__ import annotations

import ast
from collections.abc import Iterator, Mapping
from functools import reduce

from mathflow.check.state.observations import Lifted, Verified
from mathflow.check.state.patterns import Path
from mathflow.check.state.values import Instance, List, Value, options
from mathflow.compile.graph import build, nodes
from mathflow.compile.graph.nodes import Expr
from mathflow.compile.lowering.state import Lowering
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Atom, Clamp, Quotient, Size, Symbol
from mathflow.shapes.tensor import Axis, Tensor


def agreed_lift(lw: Lowering, node: ast.AST) -> Lifted | None:
    """Return the conversion that is right on every visit to a piece of syntax, if one is."""
    lifts = lw.context.all(node, Lifted)
    if not lifts or any(lift.type.dtype != lifts[0].type.dtype for lift in lifts):
        return None
    dtype, values = lifts[0].type.dtype, lw.context.values(node)
    unfit = [value for value in values if not (isinstance(value, Tensor) and value.dtype == dtype)]
    if len(unfit) > len(lifts) or any(o is None for value in values for o in options(value)):
        return None
    return Lifted(lifts[0].type, any(lift.cast for lift in lifts))


def lifted(lw: Lowering, node: ast.AST, value: Expr) -> Expr:
    lift = agreed_lift(lw, node)
    if lift is None or node in lw.hoisted:
        return value
    same_shape = all(other.type == lift.type for other in lw.context.all(node, Lifted))
    seen = lw.context.values(node)
    known = lift.type if same_shape and len(seen) <= len(lw.context.all(node, Lifted)) else None
    if lift.type.dtype == dtypes.INT32 and not lift.cast and all(isinstance(v, Size) for v in seen):
        # Told the dtype, TensorFlow would wrap a number that is too large for it.
        return nodes.Op("tf.convert_to_tensor", (value,), (), known)
    # Casting a list would first give it TensorFlow's default dtype, and round it.
    cast = lift.cast and not any(isinstance(v, List | tuple) for v in seen)
    return converted(lw, value, lift.type.dtype, known, cast)


def converted(
    lw: Lowering, value: Expr, dtype: DType, known: Tensor | None = None, cast: bool = False
) -> Expr:
    target = dtype_node(lw, dtype)
    if target is None:
        return value
    if isinstance(value, nodes.Literal) and known and not dtype.generic:
        return nodes.Constant(value.value, known, written=value.written)
    maker = "tf.constant" if isinstance(value, nodes.Literal) else "tf.convert_to_tensor"
    return nodes.Op("tf.cast" if cast else maker, (value, target), (), known)


def _parameter_parts(lw: Lowering) -> Iterator[tuple[Expr, Value]]:
    """Yield the tensors and sizes in the parameters, each with the way to read it."""
    calls = lw.root.arguments
    pending: list[tuple[Expr, Value, int]] = [
        (nodes.Name(name), value, 0)
        for name, value in (calls[0] if calls else {}).items()
        if all(
            other[name] is value or (isinstance(value, Tensor | Size) and other[name] == value)
            for other in calls
        )
    ]
    while pending:
        reader, value, depth = pending.pop(0)
        if isinstance(value, Tensor | Size):
            yield reader, value
        elif isinstance(value, Instance) and depth < 2:
            # A mutable attribute is read as the function starts, which is when it had this type.
            names = [
                name
                for name in value.attributes.names()
                if name in (value.cls.declared or value.cls.all_fields())
            ]
            pending += [
                (nodes.Attribute(reader, name), value.attributes.get(name), depth + 1)
                for name in names
            ]
        elif isinstance(value, tuple):
            pending += [(build.item(reader, i), part, depth) for i, part in enumerate(value)]


def _remember(lw: Lowering, key: object, wanted: str, reader: Expr) -> nodes.Name:
    """Read something of a parameter once, at the top, as the parameter may be bound again."""
    if key not in lw.readers:
        lw.readers[key] = lw.graph.new_name(wanted if wanted.isidentifier() else "size")
        lw.preamble.append(nodes.Assign(lw.readers[key], reader, span=lw.span(lw.function.node)))
    return nodes.Name(lw.readers[key])


def _parameter_of(lw: Lowering, dtype: DType) -> Expr | None:
    parts = _parameter_parts(lw) if dtype != dtypes.ANY else ()
    return next((part for part, v in parts if isinstance(v, Tensor) and v.dtype == dtype), None)


def can_name(lw: Lowering, dtype: DType) -> bool:
    return not dtype.generic or _parameter_of(lw, dtype) is not None


def dtype_node(lw: Lowering, dtype: DType) -> Expr | None:
    if not dtype.generic:
        return nodes.Literal(dtype)
    if (tensor := _parameter_of(lw, dtype)) is None:
        return None
    return _remember(lw, dtype, f"{dtype.kind}_dtype", nodes.Attribute(tensor, "dtype"))


def parameter_like(lw: Lowering, wanted: Tensor) -> Expr | None:
    """Return a tensor of this very type from among the parameters, if they hold one."""
    found = (part for part, v in _parameter_parts(lw) if isinstance(v, Tensor) and v == wanted)
    return next((_remember(lw, wanted, "template", part) for part in found), None)


def _symbol_node(lw: Lowering, symbol: Symbol) -> Expr | None:
    if symbol in lw.named:
        return nodes.Name(lw.named[symbol])
    for reader, value in _parameter_parts(lw):
        axes = value.shape if isinstance(value, Tensor) else (value,)
        open_ended = False
        for index, axis in enumerate(axes):
            open_ended |= not isinstance(axis, Size)
            if not isinstance(axis, Size) or axis.symbols != {symbol}:
                continue
            position = nodes.Literal(index - len(axes) * open_ended)
            size = (
                nodes.Support("size", (reader, position)) if isinstance(value, Tensor) else reader
            )
            for atom, step, rest in axis.linear():
                if atom is symbol and rest.value is not None:
                    if not axis.atom:
                        size = build.operator(size, ast.Sub(), nodes.Literal(rest.value))
                        size = build.operator(size, ast.FloorDiv(), nodes.Literal(step))
                    return _remember(lw, symbol, symbol.name, size)
    return None


def size_node(lw: Lowering, axis: Axis) -> Expr:
    """Return code for a size: `...` for any axes, and None where it cannot be worked out."""
    if not isinstance(axis, Size):
        return nodes.Literal(...)
    if axis.value is not None or any(isinstance(atom, Clamp) for atom in axis.atoms()):
        return nodes.Literal(axis.value)
    symbols = sorted(axis.symbols, key=lambda symbol: symbol.key)
    readers = {symbol: reader for symbol in symbols if (reader := _symbol_node(lw, symbol))}
    return _polynomial(axis, readers) if len(readers) == len(symbols) else nodes.Literal(None)


def _polynomial(size: Size, readers: Mapping[Symbol, Expr]) -> Expr:
    def factor(atom: Atom) -> Expr:
        if isinstance(atom, Symbol):
            return readers[atom]
        assert isinstance(atom, Quotient)
        numerator, divisor = (_polynomial(x, readers) for x in (atom.numerator, atom.divisor))
        return build.operator(numerator, ast.FloorDiv(), divisor)

    total: Expr | None = None
    for atoms, coefficient in size.ordered():
        number = abs(coefficient) if total else coefficient
        factors = [*[nodes.Literal(number)] * (number != 1 or not atoms), *map(factor, atoms)]
        term = reduce(lambda left, right: build.operator(left, ast.Mult(), right), factors)
        sign = ast.Add() if coefficient > 0 else ast.Sub()
        total = build.operator(total, sign, term) if total else term
    return total or nodes.Literal(0)


def verified(lw: Lowering, node: ast.AST, value: Expr) -> Expr:
    by_path: dict[Path, list[Verified]] = {}
    for check in lw.context.all(node, Verified):
        by_path.setdefault(check.path, []).append(check)
    for path, checks in by_path.items():
        if len({(check.type.dtype, len(check.type.shape)) for check in checks}) == 1:
            value = _expecting(lw, value, path, checks)
    return value


def _expecting(lw: Lowering, value: Expr, path: Path, checks: list[Verified]) -> Expr:
    """Check what all visits expect of the tensor at one place in a value."""
    expected = checks[0].type
    axes = tuple(
        size_node(lw, sizes[0]) if len(set(map(str, sizes))) == 1 else nodes.Literal(None)
        for sizes in zip(*(check.type.shape for check in checks), strict=True)
    )
    details = (
        dtype_node(lw, expected.dtype) or nodes.Literal(None),
        nodes.Sequence(axes, is_list=True),
        nodes.Literal(f"{checks[0].what} must be {expected}"),
    )
    if steps := [{"each": ..., "present": None}.get(step.kind, step.key) for step in path]:
        return nodes.Support("expect_at", (value, nodes.Literal(steps), *details))
    return nodes.Support("expect", (value, *details), expected if len(checks) == 1 else None)
