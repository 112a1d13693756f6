"""Arithmetic on literal arrays, where Python and mathematics disagree about `+` and `*`.

The uses of such a result decide what it means, and they come later. So a first pass takes Python's
meaning and records each use; if the uses ask for another, the model is evaluated again.
"""

from __future__ import annotations

import ast
from dataclasses import replace

from mathflow import diagnostics
from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers, tensors
from mathflow.check.state.literal_uses import width
from mathflow.check.state.values import Invocation, List, Undecided, Value
from mathflow.check.syntax.source import excerpt
from mathflow.ops.literals import Data, describe
from mathflow.ops.values import Problem, Unknown, UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.tensor import Shape, Tensor


def _read(ev: Evaluator, value: Value, node: ast.AST) -> Data | None:
    """Return a value as literal data; None if it holds tensors or anything but numbers."""
    try:
        data = describe(tensors.as_data(ev, value, node), ev.solver)
    except (UnknownResult, Problem):
        return None
    if isinstance(value, List) and value.undecided:
        data.shape = value.undecided.shape
    return None if data.held or not data.kinds or "string" in data.kinds else data


def ambiguous(ev: Evaluator, operator: str, call: Invocation, python: List) -> Value:
    """Return `list + list` or `list * int`, given Python's reading of it."""
    node = call.node
    meaning = ev.literal_uses.meanings.get(node)
    shape = None if meaning == "python" else _elementwise_shape(ev, operator, call)
    if shape is None or not ev.traced or call.indirect:
        for operand in call.args:
            ev.literal_uses.record(operand, "python")
        return python
    if meaning == "elementwise":
        return elementwise(ev, operator, call)
    if meaning == "tensor":
        return ev.refuse(node, _both_readings(operator, call))
    ev.literal_uses.open = True
    python.undecided = Undecided(
        frozenset([node]).union(*map(ev.literal_uses.sites, call.args)), shape
    )
    return python


def _elementwise_shape(ev: Evaluator, operator: str, call: Invocation) -> Shape | None:
    if any(_is_computed(ev, value, call.syntax.get(i)) for i, value in enumerate(call.args)):
        return None
    first, second = (_read(ev, operand, call.node) for operand in call.args)
    if first is None or second is None:
        return None
    if operator == "add":
        return first.shape if first.shape == second.shape else None
    fills = any(isinstance(s, ast.List) and len(s.elts) == 1 for s in call.syntax.values())
    return None if fills else first.shape or second.shape


def _is_computed(ev: Evaluator, value: Value, syntax: ast.expr | None) -> bool:
    """Tell whether a list is no literal array: a call or a comprehension made it, or a shape."""
    if not isinstance(value, List):
        return False
    if value.cell.store is ev.store and not (value.origin or value.undecided):
        return True
    # A size that is known is a plain int, so only the syntax shows where it comes from.
    parts = ast.walk(syntax) if isinstance(syntax, ast.List) else ()
    reads = any(getattr(n, "attr", None) == "shape" or getattr(n, "id", "") == "len" for n in parts)
    return reads or any(map(tensors.may_be_tensor, containers.leaves(value)))


def _both_readings(operator: str, call: Invocation) -> Problem:
    left, right = (excerpt(call.syntax[side]) for side in (0, 1))
    sign, python = ("+", "joins the lists") if operator == "add" else ("*", "repeats the list")
    elementwise = "tf.add" if operator == "add" else "tf.multiply"
    return Problem(
        f"`{left} {sign} {right}` is used as a tensor and has two readings:"
        f" in Python it {python}, in mathematics it works element by element",
        diagnostics.LITERAL,
        fix=f"write `tf.constant({left} {sign} {right})` for Python's,"
        f" or `{elementwise}({left}, {right})` for the elementwise one",
    )


def elementwise(ev: Evaluator, operator: str, call: Invocation) -> Value:
    """Apply an operator to operands of which none is a tensor with a dtype of its own."""
    if call.indirect:
        return ev.unknown(call.node, "this arithmetic on lists is not followed")
    if ev.frame.context.native:
        fix = f"decorate `{ev.frame.name}` with `@mf.model`, or wrap the lists in `tf.constant`"
        return ev.unsupported(call.node, "arithmetic on literal arrays needs generated code", fix)
    operands: list[Data] = []
    for operand in call.args:
        ev.literal_uses.record(operand, "elementwise")
        try:
            data = describe(tensors.as_data(ev, operand, call.node), ev.solver)
        except (UnknownResult, Problem) as failure:
            return tensors.give_up(ev, failure, call, list(call.args))
        if isinstance(operand, List) and operand.undecided:
            data.shape = operand.undecided.shape
        operands.append(data)
    held = next((data.held for data in operands if data.held), None)
    wanted = [ev.literal_uses.dtypes.get(call.node), *map(_natural, call.args, operands)]
    dtype = held or max(filter(None, wanted), key=width)
    typed = tuple(Tensor(data.held or dtype, data.shape) for data in operands)
    result = tensors.apply_named(ev, f"operator.{operator}", replace(call, args=typed))
    if not isinstance(result, Tensor):
        return Unknown()
    for side, operand in enumerate(call.args):
        converted = isinstance(operand, Tensor) and operand.dtype == dtype
        if not converted and (operands[side].shape or isinstance(operand, Tensor)):
            tensors.lift(ev, operand, call.syntax[side], dtype)
    if held or result.dtype == dtypes.BOOL:
        return result
    result = replace(result, form="literal")
    ev.literal_uses.remember(
        result, frozenset([call.node]).union(*map(ev.literal_uses.sites, call.args))
    )
    return result


def _natural(operand: Value, data: Data) -> DType:
    return operand.dtype if isinstance(operand, Tensor) else data.natural


def is_array(value: Value) -> bool:
    """Tell whether a value is a list that reads as a tensor, or arithmetic on such lists."""
    if isinstance(value, Tensor):
        return value.form == "literal"
    return isinstance(value, List) and value.kind == "list" and bool(containers.parts(value))
