"""Looks into calls of small pure functions, so that algebra can be rewritten across them."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mathflow.graph import nodes, walk
from mathflow.optimize import values
from mathflow.optimize.algebra.meaning import meaning_of
from mathflow.optimize.effects import Effects
from mathflow.optimize.lifting import Lifter
from mathflow.optimize.values import Value
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size, Symbol
from mathflow.shapes.tensor import Tensor

_MOST_NODES = 60
_MOST_DEPTH = 3


@contextmanager
def inlined(results: list[Value], known: Effects) -> Iterator[None]:
    """Put bodies in the place of calls. Afterwards, each that came to nothing is a call again."""
    calls: list[tuple[Value, Value, Value]] = []
    for _ in range(_MOST_DEPTH):
        before = len(calls)
        for value in values.ordered(results):
            if body := _body(value, known):
                calls.append((value, values.copy(value), body))
                value.become(body)
        if len(calls) == before:
            break
    yield
    # A plan has listed the values that it reads, so what it holds must stay as it is.
    plans = [value for value in values.ordered(results) if value.body] if calls else []
    in_plans = {x for plan in plans for x in values.inside(plan)}
    for value, call, body in reversed(calls):
        if value.node is body.node and value not in in_plans:
            value.become(call)


def _body(call: Value, known: Effects) -> Value | None:
    """Return the result of a call in terms of its arguments, if the result is algebra."""
    node = call.node
    if not isinstance(node, nodes.Invoke) or call.fixed or not node.function.optimize:
        return None
    function = node.function
    parameters = [x.arg for x in (*function.parameters.posonlyargs, *function.parameters.args)]
    names = [*parameters[: len(node.args)], *(key for key, _ in node.kwargs)]
    parts = [part for line in function.body for part in walk.expressions(line)]
    if sorted(names) != sorted(parameters) or len(names) != len(call.operands):
        return None
    if len(parts) > _MOST_NODES:
        return None
    # Lifting from stand-ins shows the types under which the function itself knows its parameters.
    lifter = Lifter(known, {})
    result = None
    for line in function.body:
        assert isinstance(line, nodes.Assign | nodes.Return)
        result = lifter.lift(line.value)
        if isinstance(line, nodes.Return):
            break
        lifter.variables[line.name], result = result, None
    given = dict(zip(names, call.operands, strict=True))
    if result is None or meaning_of(result) is None or not lifter.inputs.keys() <= given.keys():
        return None
    arguments = {stand_in: given[name] for name, stand_in in lifter.inputs.items()}
    return _instantiated(result, arguments)


def _instantiated(result: Value, arguments: dict[Value, Value]) -> Value | None:
    """Put arguments for parameters, and the caller's sizes for the function's own."""
    sizes: dict[Symbol, Size] = {}
    floats = dtypes.FLOAT
    for parameter, argument in arguments.items():
        if parameter.type and argument.type:
            if parameter.type.dtype == dtypes.FLOAT:
                floats = argument.type.dtype
            for own, theirs in zip(parameter.shape, argument.shape, strict=False):
                if isinstance(own, Size) and isinstance(theirs, Size):
                    sizes |= {own.atom: theirs} if isinstance(own.atom, Symbol) else {}

    def translated(type_: Tensor) -> Tensor | None:
        known = type_.symbols <= sizes.keys() and all(
            not isinstance(axis, Size) or not axis.depth for axis in type_.shape
        )
        type_ = replace(type_, dtype=floats) if type_.dtype == dtypes.FLOAT else type_
        return type_.map_sizes(lambda size: size.substitute(sizes)) if known else None

    if any(x.type and translated(x.type) != argument.type for x, argument in arguments.items()):
        return None
    for value in values.ordered([result], arguments.__contains__):
        value.operands = tuple(arguments.get(operand, operand) for operand in value.operands)
        if value.type is not None:
            if (type_ := translated(value.type)) is None:
                return None
            value.node = replace(value.node, type=type_)  # type: ignore[arg-type]
    return result
