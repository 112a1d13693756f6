"""How Keras promotes dtypes, where TensorFlow would refuse to."""

from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType


def float_for(dtype: DType) -> DType:
    """Return the dtype of a mean, or of a function such as `tanh`."""
    if dtype.kind not in ("int", "bool"):
        return dtype
    return dtypes.ANY if dtype.generic else dtypes.FLOAT64 if dtype.bits == 64 else dtypes.FLOAT32


def common(*operands: DType) -> DType:
    """Return the dtype of a sum. Only the everyday mixtures are worked out."""
    for kind in ("any", "complex", "float", "int", "bool"):
        if found := {dtype for dtype in operands if dtype.kind == kind}:
            return found.pop() if len(found) == 1 else dtypes.ANY
    return operands[0]
