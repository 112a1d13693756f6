"""Which operands need brackets."""

import ast
from typing import Any

import libcst as cst

_BARE, _TUPLE, _LAMBDA, _IF, _OR, _AND, _NOT, _COMPARE, _BITS = range(9)
_SUM, _PRODUCT, _SIGN, _POWER, _AWAIT, _NUMBER, ATOM = range(12, 19)
_LEVELS: dict[type[ast.AST], int] = {
    **dict.fromkeys([ast.Yield, ast.YieldFrom, ast.NamedExpr, ast.GeneratorExp], _BARE),
    ast.Tuple: _TUPLE,
    ast.Lambda: _LAMBDA,
    ast.IfExp: _IF,
    ast.Or: _OR,
    ast.And: _AND,
    ast.Not: _NOT,
    ast.Compare: _COMPARE,
    ast.Pow: _POWER,
    ast.Await: _AWAIT,
    ast.BitOr: _BITS,
    ast.BitXor: _BITS + 1,
    ast.BitAnd: _BITS + 2,
    **dict.fromkeys([ast.LShift, ast.RShift], _BITS + 3),
    **dict.fromkeys([ast.Add, ast.Sub], _SUM),
    **dict.fromkeys([ast.Mult, ast.MatMult, ast.Div, ast.FloorDiv, ast.Mod], _PRODUCT),
    **dict.fromkeys([ast.UAdd, ast.USub, ast.Invert], _SIGN),
}


def of(node: ast.AST) -> int:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float | complex):
        # `1.real` does not parse, and a negative number is printed with its sign.
        return _SIGN if repr(node.value).startswith("-") else _NUMBER
    return _LEVELS.get(type(getattr(node, "op", node)), ATOM)


def _needed(parent: ast.AST, child: ast.expr) -> int:
    match parent:
        case ast.BinOp(op=ast.Pow()):
            return _SIGN if child is parent.right else _AWAIT
        case ast.BinOp():
            return of(parent) + (child is parent.right)
        case ast.UnaryOp():
            return of(parent)
        case ast.BoolOp() | ast.Compare() | ast.Await():
            return of(parent) + 1
        case ast.IfExp():
            return _LAMBDA if child is parent.orelse else _OR
        case ast.comprehension():
            return _TUPLE if child is parent.target else _OR
        case ast.Starred():
            return _BITS
        case ast.Dict() if None in parent.keys:
            return _BITS
        case ast.Attribute(owner) | ast.Subscript(owner) | ast.Call(owner) if child is owner:
            return ATOM
        case ast.Subscript() | ast.Assign() | ast.Return() | ast.For():
            return _TUPLE
    return _LAMBDA


def bracketed(parent: ast.AST, child: ast.expr, made: Any) -> cst.BaseExpression:
    """Return `made`, the concrete form of `child`, in brackets if it needs them there."""
    if of(child) < _needed(parent, child) and not made.lpar:
        made = made.with_changes(lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
    result: cst.BaseExpression = made
    return result
