"""Names and attributes that lead out of the function: libraries, constants and captured objects."""

from __future__ import annotations

import ast
import builtins

from mathflow.check import stubs
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import External, Function, Instance, Module, Value, options
from mathflow.check.syntax import names
from mathflow.compile.graph import nodes
from mathflow.compile.graph.nodes import Expr
from mathflow.compile.lowering.module import Capture
from mathflow.compile.lowering.state import Lowering
from mathflow.ops.values import Unknown
from mathflow.shapes.dtypes import DType


def _resolve(lw: Lowering, node: ast.expr) -> tuple[Value, Capture | str] | None:
    """Return what a dotted name refers to, with its place in a module or its name in a library."""
    if isinstance(node, ast.Name) and not lw.is_local(node.id):
        home = lw.function.scope
        scope = home.owner(node.id)
        if scope is None and hasattr(builtins, node.id):
            return None
        scope = scope or home.module
        return scope.get(node.id), Capture(scope, node.id)
    owner = _resolve(lw, node.value) if isinstance(node, ast.Attribute) else None
    if owner is None or not isinstance(node, ast.Attribute):
        return None
    if isinstance(owner[0], Module) and (value := owner[0].scope.get(node.attr)) is not UNBOUND:
        return value, Capture(owner[0].scope, node.attr)
    if isinstance(owner[0], External) and lw.module.can_import(owner[0].name):
        module = owner[0].name
        return stubs.imported(lw.function.scope, module, node.attr), f"{module}.{node.attr}"
    return None


def builtin(lw: Lowering, node: ast.expr) -> str | None:
    """Return the name of the builtin that this is, if it is one."""
    is_free = isinstance(node, ast.Name) and not lw.is_local(node.id)
    return getattr(node, "id", None) if is_free and _resolve(lw, node) is None else None


def tensorflow_name(lw: Lowering, node: ast.expr) -> str | None:
    """Return the name of the TensorFlow function that this is, if it is one."""
    value = (_resolve(lw, node) or (None,))[0]
    return value.name if isinstance(value, External) and value.name.startswith("tf.") else None


def outside(lw: Lowering, node: ast.Name | ast.Attribute, scalar: bool) -> Expr | None:
    """Return the node for a name that is no local variable, or for a module's attribute."""
    if isinstance(node, ast.Name) and is_shared(lw, node.id):
        return nodes.Attribute(nodes.Name(cell_of(lw, node.id)), "value")
    if (found := _resolve(lw, node)) is None:
        return None
    value, place = found
    if isinstance(place, str):
        is_tensorflows = isinstance(value, DType) and place.startswith("tf.")
        return nodes.Literal(value) if is_tensorflows or value is None else lw.module.library(place)
    if isinstance(value, External) and lw.module.can_import(value.name):
        return lw.module.library(value.name)
    name = lw.module.outside(place, value, place.name, own_name=isinstance(node, ast.Name))
    return nodes.Name(name, lw.type_of(node), scalar)


def is_shared(lw: Lowering, name: str) -> bool:
    """Tell whether `global` or `nonlocal` lets the code here assign a variable of the outside."""
    declared = names.declared(lw.enclosing[-1])
    return name in declared.globals or (name in declared.nonlocals and not lw.is_local(name))


def cell_of(lw: Lowering, name: str) -> str:
    """Return the name of an object whose `value` is that variable."""
    home = lw.function.scope
    is_global = name in names.declared(lw.enclosing[-1]).globals
    scope = home.module if is_global else home.owner(name) or home.module
    return lw.module.outside(Capture(scope, name, "cell"), None, f"{name}_cell", own_name=False)


def mangled(lw: Lowering, node: ast.Attribute) -> str:
    return names.mangled(node.attr, lw.function.owner.name if lw.function.owner else None)


def may_run_code(lw: Lowering, node: ast.Attribute) -> bool:
    """Tell whether an attribute may be a property or the like, and not plain data."""
    values = [one for value in lw.context.values(node) for one in options(value)]
    owners = [one for value in lw.context.values(node.value) for one in options(value)]
    members = [o.cls.member(mangled(lw, node)) for o in owners if isinstance(o, Instance)]
    return (
        not values
        or any(isinstance(value, Unknown) for value in values)
        or any(isinstance(member, Function) or _is_descriptor(member) for member in members)
    )


def _is_descriptor(member: Value) -> bool:
    return isinstance(member, Instance) and member.cls.member("__get__") is not UNBOUND
