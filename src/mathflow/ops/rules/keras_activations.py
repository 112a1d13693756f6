"""The activation functions of Keras. Unlike TensorFlow's, many of them turn integers to floats."""

from mathflow.ops import costs
from mathflow.ops.call import Call
from mathflow.ops.common.dtype_sets import INEXACT, REAL, REAL_OR_BOOL
from mathflow.ops.keras_dtypes import float_for
from mathflow.ops.registry import rule
from mathflow.ops.suspicious import unit_axis
from mathflow.ops.values import UnknownResult
from mathflow.shapes import dtypes
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


def _activations(names: str) -> list[str]:
    return [f"tf.keras.activations.{name}" for name in names.split()]


@rule(*_activations("linear"), cost=costs.per_result)
def linear(c: Call) -> Tensor:
    if not isinstance(c["x"], Tensor):
        raise UnknownResult(f"{c.name} hands Python data back as it is")
    x = c.tensor("x")
    return x.with_dtype(x.dtype)


def _pointwise(names: str, *allow: str) -> None:
    @rule(*_activations(names), cost=costs.per_result)
    def pointwise(c: Call) -> Tensor:
        x = c.tensor("x", allow)
        return x.with_dtype(float_for(x.dtype))


_pointwise("celu elu gelu hard_tanh log_sigmoid mish softplus", "float")
_pointwise("silu tanh_shrink", "float", "complex")
_pointwise("hard_sigmoid hard_silu leaky_relu selu softsign", *REAL_OR_BOOL)
_pointwise("soft_shrink sparse_plus sparse_sigmoid", *REAL_OR_BOOL)
_pointwise("exponential hard_shrink sigmoid squareplus tanh", *REAL_OR_BOOL, "complex")


@rule(*_activations("relu6 threshold"), cost=costs.per_result)
def clipped(c: Call) -> Tensor:
    x = c.tensor("x", REAL)
    return x.with_dtype(x.dtype)


@rule(*_activations("relu"), cost=costs.per_result)
def relu(c: Call) -> Tensor:
    if c["negative_slope"] == 0:
        return clipped(c)
    x = c.tensor("x", REAL_OR_BOOL)
    leaky = (
        isinstance(c["negative_slope"], float) and c["threshold"] == 0 and not c.given("max_value")
    )
    # Past the plain and the leaky kind, the dtype that integers get depends on the values.
    return x.with_dtype(float_for(x.dtype) if leaky or x.dtype.kind == "float" else dtypes.ANY)


@rule(*_activations("softmax log_softmax sparsemax"), cost=costs.per_result)
def softmax(c: Call) -> Tensor:
    function = c.name.rpartition(".")[2]
    x = c.tensor("x", ["float"] if function == "sparsemax" else REAL_OR_BOOL)
    if isinstance(axis := c["axis"], int):
        unit_axis(c, c.around(x, axis)[1], function)
    return x.with_dtype(float_for(x.dtype))


@rule(*_activations("glu"), cost=costs.per_result)
def gated(c: Call) -> Tensor:
    x = c.tensor("x", INEXACT)
    before, size, after = c.around(x, c.integer("axis"))
    return x.with_shape([*before, c.divide(size, Size.of(2), "the size to halve"), *after])
