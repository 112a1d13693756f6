"""The fast path: handing a traced function straight to TensorFlow's executor.

Every private TensorFlow API that the fast path uses is here. Where one is missing, calls go through
the public ones, which only take longer.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.core.function import trace_type

try:
    from tensorflow.python.eager import execute, tape
    from tensorflow.python.eager.context import context
    from tensorflow.python.eager.execute import quick_execute
    from tensorflow.python.eager.polymorphic_function.atomic_function import InterpolateRuntimeError
    from tensorflow.python.framework.ops import EagerTensor, get_default_graph
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable
    from tensorflow.python.pywrap_tfe import TFE_Py_TapeSetIsEmpty, TFE_Py_TapeSetIsStopped
except ImportError:
    AVAILABLE = False
else:
    AVAILABLE = all(
        hasattr(owner, name)
        for owner, names in [
            (EagerTensor, "_datatype_enum _shape_tuple _id"),
            (tf.Graph, "_distribution_strategy_stack"),
            (context(), "_thread_local_data"),
        ]
        for name in names.split()
    )

_CONSTANTS = frozenset([type(None), bool, int, str])
# Looking it up in `tf` takes longer than calling it.
_is_debugging = tf.config.functions_run_eagerly


def is_open() -> bool:
    """Tell whether nothing watches this thread's ops: no trace, tape, callback or strategy."""
    return (
        AVAILABLE
        and context()._thread_local_data.is_eager
        and TFE_Py_TapeSetIsEmpty()
        and not TFE_Py_TapeSetIsStopped()
        and execute.execute is quick_execute
        and not _is_debugging()
        # `tf.distribute.has_strategy` raises and catches an exception to learn this.
        and not get_default_graph()._distribution_strategy_stack
    )


def report_variables(concrete: Any) -> None:
    """Tell `tf.recompute_grad` which variables a call has read, as it pauses the tapes meanwhile.

    A concrete function tells only tapes that are recording, so those gradients would be None.
    """
    if AVAILABLE and TFE_Py_TapeSetIsStopped():
        tape.variables_accessed(concrete.variables)


def type_key(tensor: Any) -> Hashable:
    """Return what tells an eager tensor's type from every other."""
    if AVAILABLE:
        return tensor._datatype_enum(), tensor._shape_tuple()
    return tensor.dtype, tuple(tensor.shape)


def shape_of(tensor: Any) -> tuple[int, ...]:
    is_eager = AVAILABLE and type(tensor) is EagerTensor
    return tensor._shape_tuple() if is_eager else tuple(tensor.shape)


def tracing_type(value: Any) -> Hashable:
    """Return the key that an object gives itself by TensorFlow's tracing protocol."""
    key: Hashable = trace_type.from_value(value)
    return key


def describe(values: Iterable[Any], fed: list[Any]) -> tuple[Hashable, ...] | None:
    """Collect the tensors and arrays among plain arguments and return a key, or None."""
    key: list[Hashable] = []
    for value in values:
        kind: object = type(value)
        if kind is EagerTensor:
            key.append((value._datatype_enum(), value._shape_tuple()))
        elif kind is ResourceVariable:
            # The handle's number is never reused, whereas an `id` can be.
            key.append(value.handle._id)
        elif kind is np.ndarray:
            key.append((kind, value.dtype, value.shape))
        else:
            key.append(part := _describe_python(value, fed))
            if part is None:
                return None
            continue
        fed.append(value)
    return tuple(key)


def _describe_python(value: Any, fed: list[Any]) -> Hashable:
    kind: object = type(value)
    if kind in _CONSTANTS:
        return kind, value
    if kind is float:
        # As text, -0.0 differs from 0.0 and NaN equals itself.
        return kind, value.hex()
    # A list that starts with a number is data, and may be long.
    if kind in (tuple, list) and value and type(value[0]) is EagerTensor:
        parts = describe(value, fed)
        return parts and (kind, parts)
    return None


def as_tensor(array: Any) -> Any:
    """Do what `tf.constant` does with an array of numbers."""
    if not is_open():
        return tf.constant(array)
    (current := context()).ensure_initialized()
    # The tensor may share the memory of the array that it is given.
    return EagerTensor(array.copy(), current.device_name, None)


def _call_options(concrete: Any) -> dict[str, Any]:
    """Return the attributes of the call. Each one that can be left out saves time."""
    options: dict[str, Any] = context().function_call_options.as_attrs()
    stateful = (op.type for op in concrete.graph.get_operations() if op.op_def.is_stateful)
    if any("Variable" not in kind and not kind.startswith("Resource") for kind in stateful):
        # TensorFlow makes new kernels for other attributes, and a seeded random op in a new kernel
        # starts its sequence again. So these must be the ones that its own calls pass.
        return options
    # The options are for the graph optimizer, which never sees a function that XLA compiles.
    compiled = concrete._inference_function.cached_definition.attr.get("_XlaMustCompile")
    return {} if compiled and compiled.b else {k: v for k, v in options.items() if v}


class Executor:
    """Runs a concrete function on eager tensors and variables of the types it was traced for."""

    def __init__(self, concrete: Any, inputs: list[Any]) -> None:
        self._function = self._original = concrete._inference_function
        self._context, self._name = context(), self._function.name.decode()
        self._attrs = tuple(itertools.chain(*_call_options(concrete).items()))
        self._captured = list(concrete._captured_inputs)
        self._outputs = len(concrete.outputs)
        # A graph takes a variable's handle, and only once if the variable is passed twice.
        first = {id(value): index for index, value in reversed(list(enumerate(inputs)))}
        self._fed = [
            (index, type(value) is ResourceVariable)
            for index, value in enumerate(inputs)
            if type(value) is EagerTensor or first[id(value)] == index
        ]
        self._has_variables = any(is_variable for _, is_variable in self._fed)

    @classmethod
    def of(cls, concrete: Any, inputs: list[Any]) -> Executor | None:
        """Return None for a function whose inputs or results TensorFlow must pack or look up."""
        if not AVAILABLE or any(type(v) not in (EagerTensor, ResourceVariable) for v in inputs):
            return None
        try:
            executor = cls(concrete, inputs)
        except AttributeError:
            return None
        plain = (
            len(executor._fed) + len(executor._captured) == len(concrete.inputs)
            and all(type(value) is EagerTensor for value in executor._captured)
            and all(
                isinstance(value, tf.Tensor) and value.dtype not in (tf.resource, tf.variant)
                for value in concrete.structured_outputs
            )
        )
        return executor if plain else None

    def report_errors_as(self, original: Executor) -> None:
        """Make errors show the user's lines, which only the graph that this one copies knows.

        The reference also keeps alive the original's nested functions, which the copy calls.
        """
        self._original = original._function

    def graph_inputs(self, inputs: list[Any]) -> list[Any]:
        """Return a value for each placeholder of the graph."""
        if self._has_variables:
            inputs = [inputs[i].handle if variable else inputs[i] for i, variable in self._fed]
        return inputs + self._captured

    def run(self, inputs: list[Any]) -> Any:
        inputs = self.graph_inputs(inputs) if self._has_variables else inputs + self._captured
        try:
            outputs = quick_execute(self._name, self._outputs, inputs, self._attrs, self._context)
        except tf.errors.OpError as error:
            error._message = error.message.replace(self._name, self._original.name.decode())
            # Adds the lines at which the failing op was written.
            with InterpolateRuntimeError(self._original):
                raise
        return outputs or ()
