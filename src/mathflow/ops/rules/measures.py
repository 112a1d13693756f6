"""Ops whose results are sizes."""

from mathflow.ops import costs
from mathflow.ops.call import Call, Slot
from mathflow.ops.common import contents
from mathflow.ops.common.arguments import python_data
from mathflow.ops.common.dtype_sets import WIDE_INTS
from mathflow.ops.common.indices import index_dtype
from mathflow.ops.registry import rule
from mathflow.ops.values import Result
from mathflow.shapes import dtypes
from mathflow.shapes.tensor import Shape, Tensor, length_of


def _measured(c: Call, slot: Slot) -> Shape:
    value = c[slot]
    if isinstance(value, Tensor) and value.form == "sparse":
        return value.shape
    return c.tensor(slot, lenient=True).shape


@rule("tf.shape", cost=costs.free)
def shape(c: Call) -> Tensor:
    return contents.vector_of(index_dtype(c, "out_type"), _measured(c, "input"))


@rule("tf.shape_n", cost=costs.free)
def shape_n(c: Call) -> Result:
    dtype = index_dtype(c, "out_type")
    return [contents.vector_of(dtype, tensor.shape) for tensor in c.tensor_list("input")]


@rule("tf.size", cost=costs.free)
def size(c: Call) -> Tensor:
    count = Tensor(dtypes.ANY, _measured(c, "input")).count
    return contents.holding(Tensor.of(c.dtype("out_type", default=dtypes.INT32)), [count])


@rule("tf.rank", cost=costs.free)
def rank(c: Call) -> Tensor:
    return contents.holding(Tensor.of(dtypes.INT32), [length_of(_measured(c, "input"))])


@rule("tf.broadcast_dynamic_shape", cost=costs.free)
def broadcast_dynamic_shape(c: Call) -> Tensor:
    names = ("shape_x", "shape_y")
    dtype = python_data(c, names[0], WIDE_INTS).dtype
    if any(isinstance(c[name], Tensor) for name in names):
        dtype = c.tensors(*names, allow=WIDE_INTS)[0].dtype
        c.tensor_slots.clear()
    return contents.vector_of(dtype, c.broadcast(*map(c.shape, names)))
