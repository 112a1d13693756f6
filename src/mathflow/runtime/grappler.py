"""Keeping Grappler from a rewrite that gives wrong results.

In a branch or a loop, Grappler regroups `(v + v) + 1.0` and then writes `2 * v`, with a constant 2
that may belong to the other arm. The result is an empty tensor. It leaves alone a sum that is
marked as regrouped.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf
from tensorflow.python.ops.control_flow_util_v2 import create_new_tf_function

_REGROUPED = "_grappler_ArithmeticOptimizer_AddOpsRewriteStage"
_SUMS = ("Add", "AddV2", "AddN")
# Grappler removes these where they change nothing, as with the mean of a scalar.
_REMOVABLE = ("Identity", "Reshape", "Squeeze", "Cast", "Sum", "Mean", "Max", "Min", "Prod")
# For each op that has bodies: the attributes that name them, and where Python keeps their graphs.
_BODIES = {
    "If": {"then_branch": "_true_graph", "else_branch": "_false_graph"},
    "While": {"cond": "_cond_graph", "body": "_body_graph"},
}


@contextmanager
def sums_protected() -> Iterator[None]:
    """Mark the sums at risk in the branches and loops that the block adds to the current trace."""
    if tf.executing_eagerly():
        yield
        return
    graph = tf.compat.v1.get_default_graph()
    start = graph.num_operations()
    yield
    _protect_bodies(graph.get_operations()[start:])


def is_marked(node: Any) -> bool:
    return _REGROUPED in node.attr


def _protect_bodies(operations: Iterable[Any]) -> bool:
    """Give these ops marked copies of the bodies that need it. Tell whether any did."""
    changed = False
    for op in operations:
        kind = op.type.removeprefix("Stateless")
        if kind == "Case":
            count = len(op.get_attr("branches"))
            arms = [getattr(op, f"_branch_graph_{index}", None) for index in range(count)]
            if sum(map(_protect, arms)):
                op._set_func_list_attr("branches", [arm.name for arm in arms])
                changed = True
        for attribute, held_as in _BODIES.get(kind, {}).items():
            if _protect(body := getattr(op, held_as, None)):
                op._set_func_attr(attribute, body.name)
                changed = True
    return changed


def _protect(body: Any) -> bool:
    """Register a body again, under a new name, if a sum in it needs the mark."""
    if body is None:
        return False
    operations = body.get_operations()
    sums = [op for op in operations if op.type in _SUMS and not is_marked(op.node_def)]
    terms = Counter(_origin(term) for op in sums for term in op.inputs)
    at_risk = any(op.type != "Const" and count > 1 for op, count in terms.items())
    for op in sums if at_risk else ():
        op._set_attr(_REGROUPED, tf.compat.v1.AttrValue(b=True))
    if changed := _protect_bodies(operations) or at_risk:
        body.name += "_marked"
        create_new_tf_function(body)
    return changed


def _origin(tensor: Any) -> Any:
    while tensor.op.type in _REMOVABLE and tensor.shape == tensor.op.inputs[0].shape:
        tensor = tensor.op.inputs[0]
    return tensor.op
