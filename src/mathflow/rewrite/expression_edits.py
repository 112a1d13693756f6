"""The few ways in which a fix changes an expression, each made on its libcst tree."""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from mathflow.rewrite import lookup
from mathflow.rewrite.edits import Edit, Editable, Unsuitable
from mathflow.suggestions import Argument

_NO_SPACE = cst.SimpleWhitespace("")
_PRIMARIES = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)


def replaced(file: Editable, node: ast.AST, code: str) -> list[Edit]:
    if file.text(node) == code:
        raise Unsuitable
    return [file.replace(file.start(node), file.end(node), code)]


def with_string(file: Editable, node: ast.AST, text: str) -> list[Edit]:
    """Change what a string holds, and keep its quotes."""

    def change(old: cst.BaseExpression) -> cst.CSTNode:
        if not isinstance(old, cst.SimpleString):
            raise Unsuitable
        return old.with_changes(value=f"{old.prefix}{old.quote}{text}{old.quote}")

    return file.expression(node, change)


def with_argument(file: Editable, call: ast.Call, argument: Argument, code: str) -> list[Edit]:
    """Give an argument another value, or add it as the last, laid out like those before it."""
    if old := lookup.given(call, argument):
        return replaced(file, old, code)
    new = cst.Arg(
        cst.parse_expression(code), cst.Name(argument.name), cst.AssignEqual(_NO_SPACE, _NO_SPACE)
    )

    def change(old: cst.Call) -> cst.Call:
        return old.with_changes(args=_appended(old, new) if old.args else [new])

    values = [*call.args, *(keyword.value for keyword in call.keywords)]
    return file.expression(call, change, [call.func, *values])


def _appended(call: cst.Call, new: cst.Arg) -> list[cst.Arg]:
    *others, last = call.args
    if not isinstance(last.comma, cst.Comma):
        bare = last.with_changes(whitespace_after_arg=_NO_SPACE)
        return [*others, bare, new.with_changes(whitespace_after_arg=last.whitespace_after_arg)]
    closing = last.comma.whitespace_after
    leading = getattr(others[-1].comma, "whitespace_after", None) if others else None
    leading = leading or call.whitespace_before_args
    gap: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
    if isinstance(closing, cst.ParenthesizedWhitespace) and isinstance(
        leading, cst.ParenthesizedWhitespace
    ):
        # The comment after the last argument stays on that argument's line.
        gap = closing.with_changes(last_line=leading.last_line)
        closing = cst.ParenthesizedWhitespace(last_line=closing.last_line)
    last = last.with_changes(comma=last.comma.with_changes(whitespace_after=gap))
    return [*others, last, new.with_changes(comma=cst.Comma(whitespace_after=closing))]


def passed_to(file: Editable, node: ast.expr, function: str, *others: str) -> list[Edit]:
    """Turn `x` into `function(x, *others)`."""
    rest = [cst.Arg(cst.parse_expression(code)) for code in others]
    return file.expression(
        node, lambda x: cst.Call(cst.parse_expression(function), [cst.Arg(x), *rest]), [node]
    )


def indexed(file: Editable, node: ast.expr, items: Sequence[object]) -> list[Edit]:
    def element(item: object) -> cst.SubscriptElement:
        if item == ":":
            return cst.SubscriptElement(cst.Slice(None, None))
        value = cst.Ellipsis() if item is ... else cst.parse_expression(repr(item))
        return cst.SubscriptElement(cst.Index(value))

    return _suffixed(file, node, lambda x: cst.Subscript(x, list(map(element, items))))


def with_method(file: Editable, node: ast.expr, name: str, args: Sequence[object]) -> list[Edit]:
    given = [cst.Arg(cst.parse_expression(repr(arg))) for arg in args]
    return _suffixed(file, node, lambda x: cst.Call(cst.Attribute(x, cst.Name(name)), given))


def _suffixed(file: Editable, node: ast.expr, build: Callable[[Any], cst.CSTNode]) -> list[Edit]:
    if isinstance(node, _PRIMARIES):
        return file.expression(node, build, [node])
    if not isinstance(node, ast.BinOp | ast.UnaryOp | ast.IfExp):
        # A list or a number would be indexed as Python's, and not as an array.
        raise Unsuitable
    brackets = {"lpar": [cst.LeftParen()], "rpar": [cst.RightParen()]}
    return file.expression(node, lambda x: build(x.with_changes(**brackets)), [node])
