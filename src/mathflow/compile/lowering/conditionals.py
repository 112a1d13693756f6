"""`and`, `or` and `a if test else b`, where a tensor decides which operands are evaluated."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

from mathflow.check.syntax import names
from mathflow.compile.graph import build, nodes
from mathflow.compile.graph.nodes import Expr
from mathflow.compile.lowering import references
from mathflow.compile.lowering.state import Lowering
from mathflow.shapes import dtypes
from mathflow.shapes.tensor import Tensor

_Lower = Callable[[ast.expr], Expr]
# From this many tests on, they stand side by side. Nested, a hundred would overflow the stack.
LONG_CHAIN = 4


def choice(
    lw: Lowering,
    tests: Sequence[Expr],
    arms: Sequence[Expr],
    maybe_python: bool = False,
    **facts: Any,
) -> nodes.Branch:
    """Call the arm of the first test that is true, or else the last arm."""
    if len(tests) > 1:
        lazy = nodes.Sequence(tuple(map(build.thunk, tests)), is_list=True)
        return build.call_of(nodes.Branch, nodes.SupportName("first_true"), [lazy, *arms], **facts)
    cond = nodes.SupportName("cond") if maybe_python else lw.module.library("tf.cond")
    return build.call_of(nodes.Branch, cond, [*tests, *arms], **facts)


def expression(lw: Lowering, node: ast.IfExp, lower: _Lower) -> Expr | None:
    """Return None if it can stay as it is written."""
    if lw.tested(node.test) != "tensor":
        return None
    chain, type_ = [node], lw.type_of(node)
    while isinstance(link := chain[-1].orelse, ast.IfExp) and lw.tested(link.test) == "tensor":
        chain.append(link)
    if len(chain) >= LONG_CHAIN and not names.bound([node]):
        arms = [build.thunk(lower(arm)) for arm in (*(x.body for x in chain), chain[-1].orelse)]
        return choice(lw, [lower(link.test) for link in chain], arms, type=type_)
    test, values = lower(node.test), [lower(node.body), lower(node.orelse)]
    return _either(lw, node, test, values, [[node.body], [node.orelse]], type_)


def _either(
    lw: Lowering,
    node: ast.expr,
    test: Expr,
    values: Sequence[Expr],
    syntax: Sequence[Sequence[ast.expr]],
    type_: Tensor | None = None,
) -> Expr:
    """Choose between two values. What `:=` assigns in them comes out beside the one chosen."""
    assigned = [names.bound(parts) for parts in syntax]
    known = {name for name in set().union(*assigned) if lw.is_bound_before(name, node)}
    outputs = sorted((known | set.intersection(*assigned)) & lw.live_after(node))
    if outputs:
        values = [nodes.Sequence((value, *map(nodes.Name, outputs))) for value in values]
    arms = [build.thunk(v, sorted(own & known)) for v, own in zip(values, assigned, strict=True)]
    if not outputs:
        return choice(lw, [test], arms, type=type_)
    chosen = lw.graph.new_name("chosen")
    steps = [
        build.named(name, build.item(nodes.Name(chosen), i)) for i, name in enumerate(outputs, 1)
    ]
    everything = nodes.Sequence((build.named(chosen, choice(lw, [test], arms)), *steps))
    return build.item(build.item(everything, 0), 0)


def boolean(lw: Lowering, node: ast.BoolOp, lower: _Lower) -> Expr | None:
    """Return None if it can stay as it is written."""
    is_and, operands = isinstance(node.op, ast.And), node.values
    on_tensor = [lw.tested(operand) == "tensor" for operand in operands[:-1]]
    if not any(on_tensor):
        return None
    values = [lower(operand) for operand in operands]
    if len(values) >= LONG_CHAIN and not names.bound(operands[1:]):
        is_flag = lw.type_of(operands[-1]) == Tensor.of(dtypes.BOOL)
        if all(on_tensor) and is_flag and is_harmless(lw, *operands[1:]):
            reduction = "tf.reduce_all" if is_and else "tf.reduce_any"
            return nodes.Op(reduction, (nodes.Sequence(tuple(values), is_list=True),))
        lazy = (values[0], *map(build.thunk, values[1:]))
        return nodes.Support("all" if is_and else "any", lazy, lw.type_of(node))
    result = values[-1]
    for index in reversed(range(len(on_tensor))):
        if on_tensor[index]:
            result = both(lw, values[index], result, operands[index + 1 :], is_and, node)
        else:
            result = build.operator(values[index], node.op, result)
    return result


def both(
    lw: Lowering, first: Expr, rest: Expr, syntax: Sequence[ast.expr], is_and: bool, node: ast.expr
) -> Expr:
    """Return `first and rest`, or `or`, on tensors. `syntax` is that of `rest`."""
    if is_harmless(lw, *syntax):
        return nodes.Op("tf.logical_and" if is_and else "tf.logical_or", (first, rest))
    decided, step = nodes.Op("tf.constant", (nodes.Literal(not is_and),)), 1 if is_and else -1
    return _either(lw, node, first, [rest, decided][::step], [syntax, []][::step])


def is_harmless(lw: Lowering, *roots: ast.expr) -> bool:
    """Tell whether expressions can neither fail on data nor have an effect."""
    risky = (ast.Call, ast.Subscript, ast.NamedExpr, ast.FloorDiv, ast.Mod, ast.Pow)
    return not any(
        isinstance(part, risky)
        or (isinstance(part, ast.Attribute) and references.may_run_code(lw, part))
        for root in roots
        for part in ast.walk(root)
    )
