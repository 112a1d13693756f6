"""Changing mypy's tree of a module, before it is analysed, where the engine knows better."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from typing import Any, TypeAlias

from mypy import nodes
from mypy.types import AnyType, CallableType, Instance, TypeOfAny

from mathflow.check.tensor_code import Treatment
from mathflow_mypy.internals import Module

_FITTING = "mathflow.annotations._Fitting"
_BASE = "__mathflow_base__"
# The type that each treatment gives an expression, by way of `Any`.
_TYPES = {
    Treatment.FITS: _FITTING,
    Treatment.BOOL: "builtins.bool",
    Treatment.INT: "builtins.int",
    Treatment.FLOAT: "builtins.float",
}

# A line, and what a node on it is. Columns are left out, since each parser counts its own.
_Key: TypeAlias = tuple[int, str | None]

_KINDS: list[tuple[type[ast.AST] | tuple[type[ast.AST], ...], tuple[type[nodes.Node], ...]]] = [
    (ast.Subscript, (nodes.IndexExpr,)),
    (ast.UnaryOp, (nodes.UnaryExpr,)),
    (ast.Compare, (nodes.ComparisonExpr,)),
    (ast.IfExp, (nodes.ConditionalExpr,)),
    (ast.List, (nodes.ListExpr,)),
    (ast.Tuple, (nodes.TupleExpr,)),
    (ast.Dict, (nodes.DictExpr,)),
    (ast.ListComp, (nodes.ListComprehension,)),
    (ast.DictComp, (nodes.DictionaryComprehension,)),
    (ast.NamedExpr, (nodes.AssignmentExpr,)),
]
# The attributes in which mypy's nodes hold their parts.
_PARTS = """
    decorators base_type_exprs arguments initializer func defs impl lvalues lvalue target indices
    rvalue callee args base index begin_index end_index stride left right operands if_expr cond
    else_expr generator left_expr key value sequences condlists items expr msg subject guards
    body bodies handlers else_body finally_body
""".split()  # noqa: SIM905


def rewrite(module: Module, syntax: ast.Module, treatments: Mapping[ast.AST, Treatment]) -> None:
    theirs: defaultdict[_Key, list[nodes.Node]] = defaultdict(list)

    def gather(node: nodes.Node) -> nodes.Node:
        # The daemon hands the same tree back, with the casts of the last check in it.
        while isinstance(node, nodes.CastExpr):
            node = node.expr
        if label := _mypy_label(node):
            theirs[node.line, label].append(node)
        _replace_parts(node, gather)
        match node:
            # mypy turns an f-string into this call. Python's tree has no such list to pair with.
            case nodes.CallExpr(
                callee=nodes.MemberExpr(expr=nodes.StrExpr(value=""), name="join"),
                args=[nodes.ListExpr() as parts],
            ):
                theirs[parts.line, _mypy_label(parts)].remove(parts)
        return node

    def treat(node: nodes.Node) -> nodes.Node:
        _replace_parts(node, treat)
        if isinstance(node, nodes.Decorator) and node.func in chosen:
            _keep_unbound(module, node)
        return _treated(module, node, chosen[node]) if node in chosen else node

    gather(module.tree)
    chosen = dict(_match(syntax, theirs, treatments))
    treat(module.tree)
    if fitting := module.instance(_FITTING):
        module.define(_BASE, fitting.type)


def _match(
    syntax: ast.Module,
    theirs: Mapping[_Key, list[nodes.Node]],
    treatments: Mapping[ast.AST, Treatment],
) -> Iterator[tuple[nodes.Node, Treatment]]:
    """Pair the nodes of the two trees that are alike and on one line, from left to right."""
    ours: defaultdict[_Key, list[ast.expr | ast.FunctionDef]] = defaultdict(list)
    joined: set[ast.AST] = set()
    for node in _walk(syntax):
        match node:
            case ast.Call(ast.Attribute(ast.Constant(""), "join"), [ast.List() as parts]):
                joined.add(parts)
        if isinstance(node, ast.expr | ast.FunctionDef) and node not in joined:
            ours[node.lineno, _ast_label(node)].append(node)
    for key, group in ours.items():
        wanted = [treatments.get(node) for node in sorted(group, key=lambda n: n.col_offset)]
        found = sorted(theirs.get(key, []), key=lambda node: node.column)
        if len(found) != len(wanted):
            # The trees differ at f-strings and some annotations. Only a treatment that all the
            # nodes share can then be placed for certain.
            wanted = [wanted[0] if len(set(wanted)) == 1 else None] * len(found)
        yield from ((node, want) for node, want in zip(found, wanted, strict=True) if want)


def _walk(tree: ast.AST) -> Iterator[ast.AST]:
    """Yield each node before its parts, leaving out annotations, which mypy holds as types."""
    pending = [tree]
    while pending:
        yield (node := pending.pop())
        hints = getattr(node, "annotation", None), getattr(node, "returns", None)
        pending += reversed([part for part in ast.iter_child_nodes(node) if part not in hints])


def _ast_label(node: ast.AST) -> str | None:
    match node:
        case ast.Name(name) | ast.Constant(bool(name)):
            return str(name)
        case ast.Constant(int() | float()):
            return "(number)"
        case ast.Attribute(attr=name):
            return f".{name}"
        case ast.Call(callee):
            return f"{_ast_label(callee)}()"
        case ast.FunctionDef(name):
            return f"def {name}"
        case ast.BinOp():
            return "(operator)"
    return next((f"({i})" for i, (kind, _) in enumerate(_KINDS) if isinstance(node, kind)), None)


def _mypy_label(node: nodes.Node) -> str | None:
    while isinstance(node, nodes.CastExpr):
        node = node.expr
    match node:
        case nodes.NameExpr(name=name):
            return name
        case nodes.IntExpr() | nodes.FloatExpr():
            return "(number)"
        case nodes.MemberExpr(name=name):
            return f".{name}"
        case nodes.CallExpr(callee=callee):
            return f"{_mypy_label(callee)}()"
        case nodes.FuncDef(name=name):
            return f"def {name}"
        case nodes.OpExpr(op=op) if op not in ("and", "or"):
            return "(operator)"
    return next((f"({i})" for i, (_, kind) in enumerate(_KINDS) if isinstance(node, kind)), None)


@cache
def _parts(kind: type) -> list[str]:
    return [name for name in _PARTS if hasattr(kind, name)]


def _replace_parts(node: nodes.Node, change: Callable[[nodes.Node], nodes.Node]) -> None:
    def changed(part: Any) -> Any:
        if isinstance(part, list):
            part[:] = map(changed, part)
        elif isinstance(part, tuple):
            return tuple(map(changed, part))
        return change(part) if isinstance(part, nodes.Node) else part

    kind: type = type(node)
    for name in _parts(kind):
        part = getattr(node, name, None)
        if (new := changed(part)) is not part:
            setattr(node, name, new)


def _treated(module: Module, node: nodes.Node, treatment: Treatment) -> nodes.Node:
    if isinstance(node, nodes.FuncDef):
        _declare_result(node, module.instance("builtins.function"))
    elif isinstance(node, nodes.IndexExpr) and treatment is Treatment.TENSOR_TYPE:
        node.index = _at(node.index, nodes.EllipsisExpr())
    elif treatment is Treatment.BASE:
        return _at(node, nodes.NameExpr(_BASE)) if module.instance(_FITTING) else node
    elif isinstance(node, nodes.Expression):
        # Going by way of `Any` keeps the second cast from being called redundant.
        hidden = _at(node, nodes.CastExpr(node, AnyType(TypeOfAny.special_form)))
        target = module.instance(_TYPES[treatment]) if treatment in _TYPES else None
        return _at(node, nodes.CastExpr(hidden, target)) if target else hidden
    return node


def _at(place: nodes.Node, node: nodes.Expression) -> nodes.Expression:
    node.set_line(place)
    return node


def _declare_result(function: nodes.FuncDef, fallback: Instance | None) -> None:
    missing, inferred = AnyType(TypeOfAny.unannotated), AnyType(TypeOfAny.special_form)
    signature = function.type
    if signature is None and fallback:
        types = [missing] * len(function.arguments)
        signature = CallableType(types, function.arg_kinds, function.arg_names, missing, fallback)
        signature.set_line(function)
    if isinstance(signature, CallableType):
        result = signature.ret_type
        if isinstance(result, AnyType) and result.type_of_any == TypeOfAny.unannotated:
            function.type = function.unanalyzed_type = signature.copy_modified(ret_type=inferred)


def _keep_unbound(module: Module, definition: nodes.Decorator) -> None:
    """Stop mypy from binding a static or class method to an instance, as it does descriptors."""
    outermost = definition.original_decorators[0]
    fitting, fallback = module.instance(_FITTING), module.instance("builtins.function")
    if _mypy_label(outermost) in ("staticmethod", "classmethod") and fitting and fallback:
        anything = AnyType(TypeOfAny.special_form)
        hide = CallableType([anything], [nodes.ARG_POS], [None], fitting, fallback)
        definition.original_decorators.insert(0, _at(outermost, nodes.TempNode(hide)))
        definition.decorators = definition.original_decorators.copy()
