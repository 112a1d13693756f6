"""What `experimental_enable_numpy_behavior` changes: tensors promote, index and read as arrays."""

from __future__ import annotations

from mathflow.check.evaluator import Evaluator
from mathflow.check.state.switches import NUMPY_BEHAVIOR
from mathflow.check.state.values import External, Invocation, List, Value
from mathflow.ops import keras_operators
from mathflow.ops.values import Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.tensor import Tensor


def may_be_on(ev: Evaluator) -> bool:
    return not NUMPY_BEHAVIOR.is_default(ev.switch(NUMPY_BEHAVIOR).value)


def may_be_another_backend(ev: Evaluator) -> bool:
    return not ev.proving and isinstance(ev.switch(NUMPY_BEHAVIOR).value, Unknown)


def operate(ev: Evaluator, name: str, call: Invocation) -> Value:
    """Return the result of a binary operator if it may be NumPy's, and so not TensorFlow's."""
    tensors = [x for x in call.args if isinstance(x, Tensor)]
    alike = all(x.dtype == tensors[0].dtype and x.dtype.kind == "float" for x in tensors)
    with_vector = name == "matmul" and any(x.rank == 1 for x in tensors)
    function = keras_operators.FUNCTIONS.get(name)
    if (alike and not with_vector) or function is None or not may_be_on(ev):
        return NotImplemented
    # Keras's function has the shapes of NumPy's.
    result = ev.call(External(function), call.passing(*call.args))
    decided = alike or name in ("lt", "le", "gt", "ge", "eq", "ne")
    return result.with_dtype(dtypes.ANY) if isinstance(result, Tensor) and not decided else result


def may_pick_by_arrays(ev: Evaluator, index: Value) -> bool:
    parts = index if isinstance(index, tuple) else (index,)
    arrays = (isinstance(p, List) or (isinstance(p, Tensor) and p.rank != 0) for p in parts)
    return any(arrays) and may_be_on(ev)
