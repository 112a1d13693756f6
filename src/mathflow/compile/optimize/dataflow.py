"""The values of a run, as a graph in which a shared value appears once."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import TypeAlias

from mathflow import ops
from mathflow.compile.graph import nodes
from mathflow.compile.graph.nodes import Expr
from mathflow.shapes.tensor import Shape, Tensor

# The support functions that compute with sizes.
ARITHMETIC = frozenset(["times", "evaluate", "real", "whole", "int32", "cast"])
# The support functions that only read a shape.
MEASURES = frozenset(["size", "sizes", "shape", "batch_size", *ARITHMETIC])


@dataclass(eq=False, slots=True)
class Value:
    """`node` says what is computed. Its own operands are stale: `operands` stand for them."""

    node: Expr
    operands: tuple[Value, ...] = ()
    # Code outside the run can see it, perhaps a tape, so nothing may merge with it or bypass it.
    anchored: bool = False
    # It has an effect or comes after one, and so stays where it is in its statement.
    fixed: bool = False
    # How many effects of its run come before it. It is never computed ahead of one of them.
    epoch: int = 0
    # The variable that the user first gave it to.
    name: str | None = None
    # What was done to it, for the comment above its line.
    notes: tuple[str, ...] = ()
    # For one plan of a choice, which runs only if it is picked: its result. It reads `operands`.
    body: Value | None = None

    @property
    def type(self) -> Tensor | None:
        return getattr(self.node, "type", None)

    @property
    def shape(self) -> Shape:
        type_ = self.type
        assert type_ is not None
        return type_.shape

    @property
    def op(self) -> str | None:
        return self.node.name if isinstance(self.node, nodes.Op) and not self.fixed else None

    def become(self, other: Value, *notes: str) -> None:
        """Compute this as `other` is computed, for all of its users."""
        self.node, self.operands, self.body = other.node, other.operands, other.body
        self.notes += notes


Test: TypeAlias = Callable[[Value], bool]


def op(name: str, type_: Tensor | None, *args: Value, **kwargs: Value) -> Value:
    keywords = tuple((key, value.node) for key, value in kwargs.items())
    node = nodes.Op(name, tuple(arg.node for arg in args), keywords, type_)
    return Value(node, (*args, *kwargs.values()))


def literal(data: object) -> Value:
    return Value(nodes.Literal(data))


def sequence(items: Iterable[Value], is_list: bool = False) -> Value:
    operands = tuple(items)
    return Value(nodes.Sequence(tuple(item.node for item in operands), is_list), operands)


def support(name: str, type_: Tensor | None, *args: Value) -> Value:
    return Value(nodes.Support(name, tuple(arg.node for arg in args), type_), args)


def as_tensor(value: Value) -> Value:
    """Convert a NumPy array, so that operators on it are TensorFlow's."""
    if value.type is None or value.type.form != "numpy":
        return value
    return op("tf.convert_to_tensor", value.type.with_shape(value.shape), value)


def parameters(names: Iterable[str]) -> ast.arguments:
    args = [ast.arg(name) for name in names]
    return ast.arguments(posonlyargs=[], args=args, kwonlyargs=[], kw_defaults=[], defaults=[])


def data_of(value: Value) -> object:
    """Return the Python data that a value spells out, or the value itself if it is not data."""
    if isinstance(value.node, nodes.Literal):
        return value.node.value
    if isinstance(value.node, nodes.Sequence):
        return [data_of(item) for item in value.operands]
    return value


def arguments(value: Value) -> dict[str, Value] | None:
    """Return the arguments that were passed to an op, by parameter. `name` is left out."""
    node = value.node
    if not isinstance(node, nodes.Op) or (rule := ops.find(node.name)) is None:
        return None
    if len(node.args) > len(rule.signature.parameters):
        return None
    names = [*list(rule.signature.parameters)[: len(node.args)], *(key for key, _ in node.kwargs)]
    return {k: v for k, v in zip(names, value.operands, strict=True) if k != "name"}


def ordered(roots: Iterable[Value], stop: Test | None = None) -> list[Value]:
    """Return what the roots need, operands first. Values for which `stop` holds are left out."""
    found: list[Value] = []
    seen: set[Value] = set()
    pending = [(root, False) for root in reversed(list(roots))]
    while pending:
        value, opened = pending.pop()
        if opened:
            found.append(value)
        elif value not in seen and not (stop and stop(value)):
            seen.add(value)
            pending.append((value, True))
            pending += [(operand, False) for operand in reversed(value.operands)]
    return found


def inside(plan: Value) -> list[Value]:
    return ordered([plan.body] if plan.body else [], plan.operands.__contains__)


def users_of(values: Iterable[Value]) -> defaultdict[Value, list[Value]]:
    """Return the users of each value, once for each use."""
    users: defaultdict[Value, list[Value]] = defaultdict(list)
    for value in values:
        for operand in value.operands:
            users[operand].append(value)
    return users


def is_work(value: Value) -> bool:
    """Tell whether a value is worth a variable of its own when it is used twice."""
    match value.node:
        case nodes.Constant():
            return bool(value.shape)
        case nodes.Support():
            return value.node.name not in MEASURES
        case nodes.Python():
            return value.type is not None
    return isinstance(value.node, nodes.Op | nodes.Invoke)


def is_spelled(value: Value) -> bool:
    """Tell whether a value is a literal, a list or a slice that is written out where it is used."""
    spelled = isinstance(value.node, nodes.Literal | nodes.Sequence | nodes.Slice)
    return spelled and not (value.name or value.anchored or value.fixed)


def copy(value: Value) -> Value:
    """Return the same computation as a new value, which nothing outside has seen."""
    return replace(value, anchored=False, name=None, notes=())
