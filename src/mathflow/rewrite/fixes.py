"""The text edits that carry out a diagnostic's suggestions, for the editor and `check --fix`."""

from __future__ import annotations

import ast
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple, assert_never

from mathflow import suggestions
from mathflow.check.syntax.source import Source
from mathflow.diagnostics import Diagnostic
from mathflow.rewrite import expression_edits, keras_edits, lookup
from mathflow.rewrite.edits import Edit, Editable, Unsuitable
from mathflow.rewrite.expression_edits import passed_to, replaced, with_argument
from mathflow.shapes.origin import Span
from mathflow.suggestions import Argument, Change, KeepDims, Respell, Suggestion


class Fix(NamedTuple):
    title: str
    edits: tuple[Edit, ...]
    # The mistake has only this reading. Otherwise the fix is a choice for the user to make.
    is_certain: bool


def fixes_for(
    source: Source, diagnostic: Diagnostic, others: Iterable[Diagnostic] = ()
) -> list[Fix]:
    """Return the fixes for a diagnostic of an analysis, whose `source` this is.

    `others` are the rest of its diagnostics, which may show a fix to have no other effect.
    """
    file, found = Editable(source), []
    related = [each for report in (diagnostic, *others) for each in report.suggestions]
    for suggestion in diagnostic.suggestions:
        with suppress(Unsuitable):
            assert suggestion.span is not None
            if edits := _edits(file, file.node_at(suggestion.span), suggestion.change):
                is_certain = suggestion.is_certain and _is_contained(file, suggestion, related)
                found.append(Fix(suggestion.title, tuple(edits), is_certain))
    return found


def _edits(file: Editable, node: ast.AST, change: Change) -> list[Edit]:
    match change:
        case suggestions.KeepDims():
            return _keep_dims(file, lookup.call_of(node))
        case suggestions.SetArgument(argument, value):
            call = keras_edits.layer_call(node, argument.callees)
            return with_argument(file, call, argument, repr(value))
        case suggestions.SetInputShape(sizes):
            return keras_edits.set_input_shape(file, node, sizes)
        case suggestions.InsertLayer(title):
            return keras_edits.insert_layer(file, node, title)
        case suggestions.SwapObjective():
            return keras_edits.swap_objective(file, node, change)
        case suggestions.Respell():
            return _respell(file, node, change)
        case suggestions.Index(items):
            return expression_edits.indexed(file, _passed(file, node), items)
        case suggestions.CallMethod(name, args):
            return expression_edits.with_method(file, _passed(file, node), name, args)
        case suggestions.Cast(dtype, argument):
            tf = lookup.tensorflow(file)
            return passed_to(file, lookup.operand(node, argument), f"{tf}.cast", f"{tf}.{dtype}")
        case suggestions.Transpose(side):
            return _transpose(file, node, side)
    assert_never(change)


def _passed(file: Editable, node: ast.AST) -> ast.expr:
    """A report stands at the data that a model is given, unless that is not written in the call."""
    if not isinstance(file.parents[node], ast.Call | ast.keyword):
        raise Unsuitable
    return lookup.operand(node, None)


def _keep_dims(file: Editable, call: ast.Call) -> list[Edit]:
    # It may be given by position, and it may be a variable that others set.
    old = lookup.given(call, Argument("keepdims"))
    last = call.args[-1] if call.args else None
    if isinstance(last, ast.Constant) and last.value is False:
        return replaced(file, last, "True")
    if len(call.args) > 2 or (old and not isinstance(old, ast.Constant)):
        raise Unsuitable
    return with_argument(file, call, Argument("keepdims"), "True")


def _transpose(file: Editable, node: ast.AST, side: str) -> list[Edit]:
    position, tf = "ab".index(side), lookup.tensorflow(file)
    if isinstance(node, ast.Call) and ast.unparse(node.func).startswith(f"{tf}."):
        call, flag = lookup.call_of(node, ("matmul",)), Argument(f"transpose_{side}", position + 2)
        if "keras" not in ast.unparse(node.func):
            is_set = getattr(lookup.given(call, flag), "value", False) is True
            return with_argument(file, call, flag, repr(not is_set))
    factor = Argument(side, position, ("matmul",) if isinstance(node, ast.Call) else ())
    return passed_to(file, lookup.operand(node, factor), f"{tf}.linalg.matrix_transpose")


def _respell(file: Editable, node: ast.AST, change: Respell) -> list[Edit]:
    kind, old, new = change
    if kind == "attribute":
        if not isinstance(node, ast.Attribute) or node.attr != old.rpartition(".")[2]:
            raise Unsuitable
        if old.rpartition(".")[0] == new.rpartition(".")[0]:
            end = file.end(node)
            return [file.replace(end - len(node.attr), end, new.rpartition(".")[2])]
        return replaced(file, node, lookup.tensorflow(file) + new.removeprefix("tf"))
    if not isinstance(node, ast.Call):
        raise Unsuitable
    if kind == "keyword":
        starts = {keyword.arg: file.start(keyword) for keyword in node.keywords}
        if old not in starts or new in starts:
            raise Unsuitable
        return [file.replace(starts[old], starts[old] + len(old), new)]
    for value in (*node.args, *(keyword.value for keyword in node.keywords)):
        if getattr(value, "value", None) == old:
            return expression_edits.with_string(file, value, new)
    raise Unsuitable


def _is_contained(file: Editable, suggestion: Suggestion, related: list[Suggestion]) -> bool:
    """Tell whether the axis that `keepdims` adds would reach only the operations that lack it."""
    if not isinstance(suggestion.change, KeepDims) or suggestion.span is None:
        return True
    same = (each.change for each in related if each.span == suggestion.span)
    wanted = {change.use for change in same if isinstance(change, KeepDims)}
    return _flows_only_to(file, file.node_at(suggestion.span), wanted, set())


def _flows_only_to(file: Editable, node: ast.AST, wanted: set[Span], seen: set[ast.AST]) -> bool:
    seen.add(node)
    for outer in file.around(node):
        if isinstance(outer, ast.expr | ast.AugAssign) and file.source.span(outer) in wanted:
            return True
        match outer:
            case ast.Assign([ast.Name(name)]):
                reads = [
                    use
                    for use in lookup.uses(file, name, outer)
                    if isinstance(use.ctx, ast.Load) and use not in seen
                ]
                return bool(reads) and all(_flows_only_to(file, x, wanted, seen) for x in reads)
            case ast.stmt() | ast.NamedExpr():
                return False
    return False
