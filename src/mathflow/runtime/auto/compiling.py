"""A copy of a traced graph in which XLA runs all that it would leave as it is.

The copy is made from the graph's ops, so the model's Python does not run again.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeAlias

import tensorflow as tf

from mathflow.runtime import traces
from mathflow.runtime.auto import stages
from mathflow.runtime.auto.stages import Stage
from mathflow.runtime.traces import Trace

# What stands for each tensor of the original, by name, in the graph that is being traced.
Values: TypeAlias = dict[str, Any]
_SHAPE_READERS: dict[str, Callable[[Any], object]] = {
    "Shape": lambda shape: shape.as_list(),
    "ShapeN": lambda shape: shape.as_list(),
    "Size": lambda shape: shape.num_elements(),
    "Rank": lambda shape: shape.rank,
}
# An op with one of these keeps state in its kernel, as a random op does. A copy would start anew.
_STATE = ("seed", "shared_name")
_WRITES = ("Assign", "ResourceApply", "ResourceScatter", "ResourceSparse", "ResourceStridedSlice")


def compiled(trace: Trace, inputs: list[Any]) -> Trace | None:
    """Return the copy for the shapes of these inputs, if there can be one. Nothing is run."""
    if not _can_copy(trace) or _may_alias(trace, inputs):
        return None
    try:
        exact = _traced(trace, inputs, [Stage(trace.concrete.graph.get_operations(), False)])
        graph = exact.concrete.graph
        parts = stages.cut(graph, {tensor.op for tensor in graph.internal_captures})
        if not any(stage.compiled for stage in parts):
            return None
        copy = _traced(exact, inputs, parts)
    except Exception:
        # XLA refuses dtypes and settings with errors of many types. The graph still serves.
        return None
    assert copy.executor is not None and trace.executor is not None
    copy.executor.report_errors_as(trace.executor)
    copy.verify = trace.verify
    return copy


def _can_copy(trace: Trace) -> bool:
    return (
        trace.executor is not None
        and all(variable.shape.is_fully_defined() for variable in trace.concrete.variables)
        and not any(key in node.attr for node in trace.nodes() for key in _STATE)
    )


def _may_alias(trace: Trace, inputs: list[Any]) -> bool:
    """A variable that is passed may be one that is captured, and stages reorder the two's uses."""
    passes = any(isinstance(value, tf.Variable) for value in inputs)
    writes = (node.op.startswith(_WRITES) for node in trace.nodes())
    return passes and trace.captures_variables and any(writes)


def _traced(trace: Trace, inputs: list[Any], parts: list[Stage]) -> Trace:
    run = partial(_replay, trace, parts)
    whole = len(parts) == 1 and parts[0].compiled
    copy = Trace(trace.name, run, traces.shapes_of(inputs), jit=whole)
    copy.finish(inputs)
    return copy


def _replay(trace: Trace, parts: list[Stage], *inputs: Any) -> Any:
    assert trace.executor is not None
    graph = trace.concrete.graph
    values = dict(zip(_names(graph.inputs), trace.executor.graph_inputs([*inputs]), strict=True))
    before: list[Any] = []
    for index, stage in enumerate(parts):
        with tf.control_dependencies(before):
            if stage.compiled:
                later = [op for part in parts[index + 1 :] for op in part.ops]
                wanted = {*_names(graph.outputs), *_read_from_outside(later)}
                before = [_call_compiled(stage.ops, values, wanted)]
            else:
                before = [tf.group(_copy(stage.ops, values))]
    return trace.result_of([values[name] for name in _names(graph.outputs)])


def _call_compiled(ops: list[Any], values: Values, wanted: set[str]) -> Any:
    """Add a call of a function that XLA compiles from these ops, and return the call's op."""
    read = _read_from_outside(ops)
    passed = [name for name, tensor in read.items() if tensor.dtype != tf.resource]
    returned = [tensor.name for op in ops for tensor in op.outputs if tensor.name in wanted]

    def stage(*arguments: Any) -> list[Any]:
        inner = values | dict(zip(passed, arguments, strict=True))
        _copy(ops, inner)
        # Without a result there would be no op to wait for.
        return [inner[name] for name in returned] or [tf.constant(0)]

    function = tf.function(stage, autograph=False, jit_compile=True)
    arguments = [tf.ensure_shape(values[name], read[name].shape) for name in passed]
    with tf.init_scope():
        # This fails now if XLA cannot take the ops, and not when earlier stages have had effects.
        function.experimental_get_compiler_ir(*map(tf.TensorSpec.from_tensor, arguments))("hlo")
    results = function(*arguments)
    values.update(zip(returned, results, strict=False))
    return results[0].op


def _copy(ops: list[Any], values: Values) -> list[Any]:
    """Make the ops again in the graph that is being traced, and return the copies."""
    graph = tf.compat.v1.get_default_graph()
    copies: dict[Any, Any] = {}
    for op in (op for op in ops if op.type != "Placeholder"):
        inputs = [values[tensor.name] for tensor in op.inputs]
        before = [copies[earlier] for earlier in op.control_inputs if earlier in copies]
        with graph.control_dependencies(before), graph.device(op.device):
            if op.type in _SHAPE_READERS and all(t.shape.is_fully_defined() for t in inputs):
                outputs = _known_shapes(op, inputs)
                copies[op] = outputs[0].op
            else:
                # `_class` names other ops, whose copies may be in another function.
                attrs = {key: value for key, value in op.node_def.attr.items() if key != "_class"}
                dtypes = [tensor.dtype for tensor in op.outputs]
                copies[op] = graph.create_op(op.type, inputs, dtypes, name=op.name, attrs=attrs)
                outputs = copies[op].outputs
        for old, new in zip(op.outputs, outputs, strict=True):
            new.set_shape(old.shape)
            values[old.name] = new
    return list(copies.values())


def _known_shapes(op: Any, inputs: list[Any]) -> list[Any]:
    read, pairs = _SHAPE_READERS[op.type], zip(inputs, op.outputs, strict=True)
    # What had to happen before the tensor was made still happens first.
    with tf.control_dependencies(list(filter(tf.is_symbolic_tensor, inputs))):
        return [tf.constant(read(tensor.shape), result.dtype) for tensor, result in pairs]


def _read_from_outside(ops: list[Any]) -> Values:
    inside = set(ops)
    return {tensor.name: tensor for op in ops for tensor in op.inputs if tensor.op not in inside}


def _names(tensors: Iterable[Any]) -> list[str]:
    return [tensor.name for tensor in tensors]
