"""The None that a tape gives for a gradient it has not recorded, and the uses of it that raise."""

from __future__ import annotations

import ast
from collections.abc import Iterable

from mathflow import diagnostics
from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import containers
from mathflow.check.state import certainty
from mathflow.check.state.values import NoGradient, Value
from mathflow.ops import catalogue
from mathflow.ops.values import Problem, Unknown
from mathflow.shapes.origin import Note
from mathflow.shapes.tensor import Tensor

# Ops that compute, and still hand back their very operand when there is nothing to do.
_MAY_RETURN_OPERAND = ("pos", "real", "conj", "add_n", "accumulate_n")


def refuse_use(ev: Evaluator, node: ast.AST, values: Iterable[Value]) -> Unknown | None:
    """Report the first missing gradient among some values that must be tensors."""
    for value in values:
        if isinstance(value, NoGradient):
            if _may_be_guarded(ev):
                return Unknown()
            message = f"this uses a gradient that is None: {value.reason}"
            notes = (Note("the None comes from ", value.origin),)
            return ev.refuse(node, Problem(message, diagnostics.GRADIENT, notes, value.fix))
    return None


def _may_be_guarded(ev: Evaluator) -> bool:
    """Tell whether a test that was not followed, such as `tf.is_tensor`, leads here."""
    unchosen = (step for step in ev.solver.position.path if step.symbols - ev.inputs.keys())
    return not certainty.is_reachable(unchosen)


def note_birth(ev: Evaluator, tensor: Value) -> None:
    """Learn that a tensor is a new object, which no tape can have seen before now."""
    if isinstance(tensor, Tensor) and tensor.form == "tensor":
        ev.store.births[id(tensor)] = tensor, ev.store.tick()


def makes_new(op: str, operands: Iterable[Value], result: Tensor) -> bool:
    """Tell whether an op's result is surely none of its operands, as that of `tf.cast` may be."""
    home, _, name = op.rpartition(".")
    computes = home == "operator" or catalogue.canonical(op) == catalogue.canonical(
        f"tf.math.{name}"
    )
    if computes and name not in _MAY_RETURN_OPERAND:
        return True
    return not any(_may_be(leaf, result) for leaf in containers.leaves(tuple(operands)))


def _may_be(value: Value, tensor: Tensor) -> bool:
    if isinstance(value, Tensor):
        return value.form != "numpy" and (
            value.rank == tensor.rank or None in (value.rank, tensor.rank)
        )
    return isinstance(value, Unknown)
