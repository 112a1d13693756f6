"""Lowering expressions."""

from __future__ import annotations

import ast
import copy
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from mathflow.check.semantics import containers
from mathflow.check.state.observations import Applied, Carried, Followed, Idiom
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import ShapeOf
from mathflow.check.syntax import names
from mathflow.compile.graph import build, nodes
from mathflow.compile.graph.nodes import Expr
from mathflow.compile.lowering import calls, conditionals, conversions, numbers, references
from mathflow.compile.lowering.module import Capture
from mathflow.compile.lowering.state import Lowering, Template
from mathflow.ops.values import Scalar
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


def lower(lw: Lowering, node: ast.expr) -> Expr:
    value = _lower(lw, node)
    if value.written is None:
        value = replace(value, written=lw.written(node))
    value = conversions.lifted(lw, node, numbers.converted(lw, node, value))
    if Idiom("unstack") in lw.context.all(node, Idiom):
        value = nodes.Support("unstacked", (value,))
    return conversions.verified(lw, node, value)


def literal(node: ast.expr) -> object:
    """Return the data that syntax spells out, or UNBOUND."""
    match node:
        case ast.Constant(value):
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(int() | float() | complex() as number)):
            return -number
        case ast.List(elements) | ast.Tuple(elements):
            items = []
            for element in elements:
                if (item := literal(element)) is UNBOUND:
                    return UNBOUND
                items.append(item)
            return items if isinstance(node, ast.List) else tuple(items)
    return UNBOUND


def _is_plain_data(lw: Lowering, node: ast.expr) -> bool:
    """Tell whether no item of a display needs anything done to it."""
    items = getattr(node, "elts", ())
    return not any(
        conversions.agreed_lift(lw, item) or not _is_plain_data(lw, item)
        for item in items
        if not isinstance(item, ast.Constant) or item in lw.context.observed
    )


def _lower(lw: Lowering, node: ast.expr) -> Expr:
    if node in lw.lowered:
        return lw.lowered[node]
    if (data := literal(node)) is not UNBOUND and _is_plain_data(lw, node):
        return nodes.Literal(data)
    if on_sizes := numbers.operation(lw, node, partial(lower, lw)):
        return on_sizes
    applied = lw.context.always(node, Applied)
    match node:
        case ast.Name() | ast.Attribute():
            return _reference(lw, node)
        case ast.Call():
            return _call(lw, node, applied)
        case ast.BinOp(left, _, right) | ast.Compare(left, _, [right]) if applied:
            return operation(lw, node, applied, left, right)
        case ast.UnaryOp(ast.Not(), operand) if lw.tested(operand) == "tensor":
            return nodes.Op("tf.logical_not", (lower(lw, operand),), (), lw.type_of(node))
        case ast.UnaryOp(_, operand) if applied:
            return operation(lw, node, applied, operand)
        case ast.Subscript(owner, index) if applied:
            return operation(lw, node, applied, owner, index)
        case ast.Subscript(ast.Attribute() as shape, index) if _reads_one_size(lw, node, shape):
            return nodes.Support("size", (lower(lw, shape.value), lower(lw, index)))
        case ast.Slice(start, stop, step):
            return nodes.Slice(*[lower(lw, part) if part else None for part in (start, stop, step)])
        case ast.List(items) | ast.Tuple(items) if not _has_star(items):
            lowered = tuple([lower(lw, item) for item in items])
            return nodes.Sequence(lowered, is_list=isinstance(node, ast.List))
        case ast.BoolOp() if found := conditionals.boolean(lw, node, partial(lower, lw)):
            return found
        case ast.IfExp() if found := conditionals.expression(lw, node, partial(lower, lw)):
            return found
        case ast.NamedExpr(ast.Name(name), value) if references.is_shared(lw, name):
            cell = nodes.Name(references.cell_of(lw, name))
            return nodes.Support("assigned", (cell, lower(lw, value)))
        case ast.Lambda() | ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            return _scoped(lw, node)
    template = Template(partial(lower, lw))
    return nodes.Python(template.copy(node), tuple(template.operands), lw.type_of(node))


def operation(lw: Lowering, node: ast.AST, applied: Applied, *operands: ast.expr) -> Expr:
    args = tuple([lower(lw, operand) for operand in operands])
    return nodes.Op(applied.name, args, (), lw.type_of(node), applied.effect)


def _reference(lw: Lowering, node: ast.Name | ast.Attribute) -> Expr:
    if followed := lw.context.always(node, Followed):
        function = lw.module.function(followed.context)
        if followed.receiver is None:
            return nodes.Reference(function)
        return nodes.Invoke(function, (lower(lw, followed.receiver),), (), lw.type_of(node))
    values = lw.context.values(node)
    kinds = (int, float, Size)
    scalar = bool(values) and all(isinstance(v, kinds) or v == Scalar("float") for v in values)
    if found := references.outside(lw, node, scalar):
        return found
    if isinstance(node, ast.Name):
        return nodes.Name(node.id, lw.hoisted.get(node) or lw.type_of(node), scalar)
    if lw.is_idiom(node, "shape") and not numbers.is_inspected(lw, node):
        return nodes.Support("shape", (lower(lw, node.value),))
    static = node.attr in ("rank", "ndims")
    owner = static_shape(lw, node.value) if static else lower(lw, node.value)
    name = references.mangled(lw, node)
    if references.may_run_code(lw, node):
        return nodes.Python(ast.Attribute(nodes.Hole(0), name), (owner,), lw.type_of(node))
    return nodes.Attribute(owner, name, lw.type_of(node), scalar)


def static_shape(lw: Lowering, node: ast.expr) -> Expr:
    """Lower an expression of which only the rank is wanted, should it be `x.shape`."""
    if isinstance(node, ast.Attribute) and lw.is_idiom(node, "shape"):
        return nodes.Attribute(lower(lw, node.value), "shape")
    return lower(lw, node)


def sizes(lw: Lowering, node: ast.expr) -> Expr:
    """Lower an expression that is used as a list, which is all that `x.shape` then needs to be."""
    is_shape = isinstance(node, ast.Attribute) and lw.is_idiom(node, "shape")
    if isinstance(node, ast.Attribute) and is_shape and not numbers.is_inspected(lw, node):
        return nodes.Support("sizes", (lower(lw, node.value),))
    return lower(lw, node)


def _reads_one_size(lw: Lowering, node: ast.Subscript, shape: ast.Attribute) -> bool:
    sliced = any(isinstance(value, ShapeOf) for value in lw.context.values(node))
    return lw.is_idiom(shape, "shape") and not sliced


def _gives_tensors(lw: Lowering, node: ast.Call) -> bool:
    parts = (part for value in lw.context.values(node) for part in containers.leaves(value))
    return all(isinstance(part, Tensor) and part.form == "tensor" for part in parts)


def _call(lw: Lowering, node: ast.Call, applied: Applied | None) -> Expr:
    # A function that is held in a variable or an attribute is called as it is written.
    builtin = references.builtin(lw, node.func)
    library_name = references.tensorflow_name(lw, node.func)
    if is_reveal(node) or (builtin and lw.is_idiom(node, "identity")):
        return lower(lw, node.args[0])
    if builtin == "len" and lw.is_idiom(node, "len"):
        return nodes.Support("size", (lower(lw, node.args[0]), nodes.Literal(0)))
    if builtin == "len" and len(node.args) == 1 and is_plain(node):
        return build.call(nodes.Name("len"), static_shape(lw, node.args[0]))
    if builtin == "super" and not node.args and lw.function.owner:
        return _super(lw)
    if applied and (builtin or library_name) and is_plain(node):
        args, kwargs = _arguments(node, partial(sizes, lw))
        type_ = lw.type_of(node)
        if builtin in ("max", "min") and type_ and type_.dtype.kind == "float":
            return nodes.Support(builtin, args, type_)
        return nodes.Op(applied.name, args, kwargs, type_, applied.effect, library_name)
    call = copy.copy(node)
    if followed := lw.context.always(node, Followed):
        function = lw.module.function(followed.context)
        call.args = [followed.receiver, *node.args] if followed.receiver else node.args
        if is_plain(node):
            return nodes.Invoke(function, *_arguments(call, partial(lower, lw)), lw.type_of(node))
        callee: Expr = nodes.Reference(function)
    elif library_name and (growing := _growing_state(lw, node)):
        callee = nodes.Support("growing_loop", (nodes.Literal(growing),))
    elif applied and applied.name == "einops.unpack" and _gives_tensors(lw, node):
        callee = nodes.SupportName("unpack")
    else:
        callee = lower(lw, node.func)
    if is_plain(node):
        return calls.typed(lw, node, callee, *_arguments(node, partial(_argument, lw)))
    call.func = placeholder = ast.Name("callee", ast.Load())
    template = Template(lambda part: callee if part is placeholder else lower(lw, part))
    return nodes.Python(template.copy(call), tuple(template.operands), lw.type_of(node))


def _argument(lw: Lowering, node: ast.expr) -> Expr:
    """A constant goes to Python code as it is, whatever that code later makes of it."""
    if isinstance(node, ast.Constant):
        return nodes.Literal(node.value, written=lw.written(node))
    return lower(lw, node)


def is_plain(call: ast.Call) -> bool:
    return not _has_star(call.args) and all(keyword.arg for keyword in call.keywords)


def _has_star(items: list[ast.expr]) -> bool:
    return any(isinstance(item, ast.Starred) for item in items)


def _arguments(
    call: ast.Call, each: Callable[[ast.expr], Expr]
) -> tuple[tuple[Expr, ...], tuple[tuple[str, Expr], ...]]:
    args = tuple([each(arg) for arg in call.args])
    return args, tuple([(k.arg, each(k.value)) for k in call.keywords if k.arg])


def is_reveal(node: ast.Call) -> bool:
    # In an arm that was not taken nothing was observed, and `reveal_type` need not be defined.
    name = getattr(node.func, "id", None) or getattr(node.func, "attr", None)
    return len(node.args) == 1 and name == "reveal_type"


def _super(lw: Lowering) -> Expr:
    function = lw.function
    assert function.owner is not None
    capture = Capture(function.scope, "__class__")
    cls = lw.module.outside(capture, function.owner, function.owner.name, own_name=False)
    receiver = names.parameters(function.node.args)[0].arg
    return build.call(nodes.Name("super"), nodes.Name(cls), nodes.Name(receiver))


def _growing_state(lw: Lowering, node: ast.Call) -> list[list[list[int]]] | None:
    """Return the axes that grow in each variable of a `tf.while_loop`, if any do."""
    carried = [seen for seen in lw.context.all(node, Carried) if seen.name.isdigit()]
    growing = [growing_axes(carried, name) for name in dict.fromkeys(seen.name for seen in carried)]
    return growing if any(growing) else None


def growing_axes(carried: list[Carried], name: str) -> list[list[int]]:
    visits = [seen.growing for seen in carried if seen.name == name]
    leaves = [sorted(set().union(*axes)) for axes in zip(*visits, strict=False)]
    return leaves if any(leaves) else []


def _scoped(lw: Lowering, node: ast.Lambda | names.Comprehension) -> Expr:
    outer = (
        list(names.defaults(node.args).values())
        if isinstance(node, ast.Lambda)
        else [node.generators[0].iter]
    )
    early = {part: lower(lw, part) for part in outer}
    for generator in getattr(node, "generators", ()):
        for test in generator.ifs:
            lw.graph.needs_autograph |= lw.tested(test) == "tensor"
    with lw.inside(node):
        template = Template(lambda part: early.get(part) or lower(lw, part))
        return nodes.Python(template.copy(node), tuple(template.operands))
