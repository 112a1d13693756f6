"""Keeping Grappler from a rewrite that gives wrong results.

TensorFlow inlines a branch or a loop as `Switch` and `Merge` ops. If Grappler then finds `v + v`
there, it writes `2 * v` with a constant that belongs to the other arm, and the result is an empty
tensor. So a branch or a loop that may hold such a sum is kept from being inlined.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.ops.control_flow_util_v2 import create_new_tf_function

_INLINED = "_lower_using_switch_merge"
_SUMS = ("Add", "AddV2", "AddN")
# Grappler removes these where they change nothing, as with the mean of a scalar.
_REMOVABLE = ("Identity", "Reshape", "Squeeze", "Cast", "Sum", "Mean", "Max", "Min", "Prod")
# The attributes that name an op's bodies, and where Python keeps their graphs.
_BODIES = {
    "If": {"then_branch": "_true_graph", "else_branch": "_false_graph"},
    "While": {"cond": "_cond_graph", "body": "_body_graph"},
}


@contextmanager
def sums_protected() -> Iterator[None]:
    """Protect the branches and loops that the block adds to the current trace."""
    if tf.executing_eagerly():
        yield
        return
    graph = tf.compat.v1.get_default_graph()
    start = graph.num_operations()
    yield
    _protect(graph.get_operations()[start:])


def is_protected(node: Any) -> bool:
    return _INLINED in node.attr and not node.attr[_INLINED].b


def _protect(operations: Iterable[Any]) -> bool:
    """Tell whether any of the ops had to be changed."""
    changed = False
    for op in operations:
        for attribute, bodies in _bodies_of(op).items():
            if any(map(_repeats_a_term, bodies)) and not is_protected(op.node_def):
                op._set_attr(_INLINED, tf.compat.v1.AttrValue(b=False))
                changed = True
            for body in bodies:
                if _protect(body.get_operations()):
                    # A function is copied when it is registered, so a changed one is a new one.
                    body.name += "_protected"
                    create_new_tf_function(body)
                    _name_bodies(op, attribute, bodies)
                    changed = True
    return changed


def _bodies_of(op: Any) -> dict[str, list[Any]]:
    kind = op.type.removeprefix("Stateless")
    held = {attribute: [name] for attribute, name in _BODIES.get(kind, {}).items()}
    if kind == "Case":
        held = {"branches": [f"_branch_graph_{i}" for i in range(len(op.get_attr("branches")))]}
    # An op that was imported, and not traced, has no graphs.
    return {
        attribute: [getattr(op, name) for name in names]
        for attribute, names in held.items()
        if hasattr(op, names[0])
    }


def _name_bodies(op: Any, attribute: str, bodies: list[Any]) -> None:
    if attribute == "branches":
        op._set_func_list_attr(attribute, [body.name for body in bodies])
    else:
        op._set_func_attr(attribute, bodies[0].name)


def _repeats_a_term(body: Any) -> bool:
    sums = (op for op in body.get_operations() if op.type in _SUMS)
    terms = Counter(_origin(term) for op in sums for term in op.inputs)
    return any(op.type != "Const" and count > 1 for op, count in terms.items())


def _origin(tensor: Any) -> Any:
    while tensor.op.type in _REMOVABLE and tensor.shape == tensor.op.inputs[0].shape:
        tensor = tensor.op.inputs[0]
    return tensor.op
