"""The fast path: handing a traced function straight to TensorFlow's executor.

Every private TensorFlow API that a call uses is here. Where one is missing, calls go through the
public ones, which only take longer.
"""

from __future__ import annotations

import itertools
from collections.abc import Hashable, Iterable
from typing import Any

import tensorflow as tf

try:
    from tensorflow.python.eager import execute
    from tensorflow.python.eager.context import context
    from tensorflow.python.eager.polymorphic_function.atomic_function import InterpolateRuntimeError
    from tensorflow.python.eager.record import could_possibly_record
    from tensorflow.python.framework.ops import EagerTensor
    from tensorflow.python.ops.resource_variable_ops import ResourceVariable
except ImportError:
    AVAILABLE = False
else:
    AVAILABLE = all(hasattr(EagerTensor, n) for n in ("_datatype_enum", "_shape_tuple", "_id"))

# Not floats, as 0.0 equals -0.0.
_CONSTANTS = frozenset([type(None), bool, int, str])
# Looking these up in `tf` takes longer than calling them.
_is_eager = tf.executing_eagerly
_is_debugging = tf.config.functions_run_eagerly
_has_strategy = tf.distribute.has_strategy


def is_open() -> bool:
    """Tell whether nothing watches this thread's ops: no trace, tape, accumulator or strategy."""
    return (
        AVAILABLE
        and _is_eager()
        and not (could_possibly_record() or _is_debugging() or _has_strategy())
    )


def type_key(tensor: Any) -> Hashable:
    """Return what tells an eager tensor's type from every other."""
    if AVAILABLE:
        return tensor._datatype_enum(), tensor._shape_tuple()
    return tensor.dtype, tuple(tensor.shape)


def describe(values: Iterable[Any], tensors: list[Any]) -> tuple[Hashable, ...] | None:
    """Collect the tensors among plain arguments and return a key. None if one is not plain."""
    key: list[Hashable] = []
    for value in values:
        kind: object = type(value)
        if kind is EagerTensor:
            key.append((value._datatype_enum(), value._shape_tuple()))
        elif kind is ResourceVariable:
            # Unlike `id`, this number is never used again.
            key.append(value.handle._id)
        elif kind in _CONSTANTS:
            key.append((kind, value))
            continue
        else:
            return None
        tensors.append(value)
    return tuple(key)


class Executor:
    """Runs a concrete function on eager tensors and variables of the types it was traced for."""

    def __init__(self, concrete: Any, inputs: list[Any]) -> None:
        self._function = concrete._inference_function
        self._context, self._name = context(), self._function.name.decode()
        options = self._context.function_call_options.as_attrs()
        self._attributes = tuple(itertools.chain(*options.items()))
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

    def __call__(self, inputs: list[Any]) -> Iterable[Any]:
        if self._has_variables:
            inputs = [inputs[i].handle if variable else inputs[i] for i, variable in self._fed]
        inputs = inputs + self._captured
        try:
            return (
                execute.execute(self._name, self._outputs, inputs, self._attributes, self._context)
                or ()
            )
        except tf.errors.OpError:
            # Adds the lines at which the failing op was written.
            with InterpolateRuntimeError(self._function):
                raise
