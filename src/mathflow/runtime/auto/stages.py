"""Cutting a graph into stages: those that XLA would leave as they are, and the ops between."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import tensorflow as tf

# The ops that do the same under XLA, up to rounding, by the slice of inputs that may hold data.
# The others (axes, sizes, indices) must follow from shapes and constants: XLA compiles again for
# each new size, and clamps an index that TensorFlow would refuse. Max pooling and the dense
# cross-entropy are left out, as they differ on inputs that are masked with minus infinity.
_DATA_INPUTS = {
    (0, None): """
        Abs Acos Acosh Add AddN AddV2 Asin Asinh AssignAddVariableOp AssignSubVariableOp
        AssignVariableOp Atan Atan2 Atanh AvgPool AvgPool3D BatchMatMulV2 BatchMatMulV3 BiasAdd
        BiasAddGrad Ceil Conv2D Conv3D Cos Cosh DepthwiseConv2dNative Div DivNoNan Einsum Elu
        EluGrad EnsureShape Equal Erf Erfc Exp Expm1 Floor FloorDiv FloorMod FusedBatchNormGradV3
        FusedBatchNormV3 Greater GreaterEqual Identity IdentityN L2Loss LRN LRNGrad LeakyRelu
        LeakyReluGrad Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul
        MatrixDiag Maximum Minimum Mul MulNoNan Neg NoOp NotEqual OnesLike Pack Pow ReadVariableOp
        RealDiv Reciprocal Relu Relu6 Relu6Grad ReluGrad Round Rsqrt RsqrtGrad Select SelectV2 Selu
        SeluGrad Sigmoid SigmoidGrad Sign Sin Sinh Softmax Softplus SoftplusGrad Softsign Sqrt
        SqrtGrad Square SquaredDifference Squeeze StopGradient Sub Tan Tanh TanhGrad Unpack
        ZerosLike
    """,
    (0, 1): """
        All Any BroadcastTo Cumsum ExpandDims GatherV2 MatrixBandPart MatrixDiagPartV3 MatrixDiagV3
        Max Mean Min Pad PadV2 Prod Reshape ReverseV2 Slice SplitV StridedSlice Sum Tile Transpose
    """,
    (1, None): """
        AvgPoolGrad Conv2DBackpropInput DepthwiseConv2dNativeBackpropInput Fill Split
    """,
    (0, -1): "ConcatV2",
    (0, None, 2): "Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter",
    (-1, None): "StridedSliceGrad",
    (0, 0): """
        BroadcastArgs BroadcastGradientArgs ConcatOffset Const DynamicStitch InvertPermutation Range
    """,
}
_MAY_HOLD_DATA = {op: slice(*part) for part, names in _DATA_INPUTS.items() for op in names.split()}
# For some dtypes of the first input, an op may take data in only this many of its first inputs.
_FEWER_INPUTS: list[tuple[str, Callable[[Any], bool], int]] = [
    # TensorFlow refuses a zero divisor, and XLA does not.
    ("Div FloorDiv FloorMod RealDiv", lambda dtype: dtype.is_integer, 1),
    # They differ on negative and large powers, and on the mean of nothing.
    ("Mean Pow Reciprocal", lambda dtype: dtype.is_integer, 0),
    # XLA passes over a NaN, unless it is in the first of two operands.
    ("Maximum Minimum", lambda dtype: dtype.is_floating, 1),
    ("Max Min", lambda dtype: dtype.is_floating, 0),
    # They accumulate in different widths, so one overflows or stalls where the other does not.
    ("Cumsum Mean Prod Sum", lambda dtype: dtype.is_floating and dtype.size < 4, 0),
]
# They differ on the branch cuts and poles of complex functions.
_UNSUITED = (tf.string, tf.variant, tf.complex64, tf.complex128)
# These do no work, and go wherever their users are.
_NO_OPS = frozenset(["Identity", "IdentityN", "NoOp"])


class Stage(NamedTuple):
    """Ops in an order in which they can run, once all earlier stages have."""

    ops: list[Any]
    compiled: bool


def cut(graph: Any, captured: set[Any]) -> list[Stage]:
    """`captured` holds the placeholders of the variables that are the same at every call."""
    ops = [op for op in graph.get_operations() if op.type != "Placeholder"]
    fixed: set[Any] = set()
    compilable: set[Any] = set()
    for op in ops:
        if _keeps_behaviour(op, fixed):
            if all(tensor.op in fixed for tensor in op.inputs):
                fixed.add(op)
            elif all(t.op in fixed or _suits(t, captured) for t in (*op.inputs, *op.outputs)):
                compilable.add(op)
    # Stages are counted from the end, and the even ones are XLA's. Each op runs as late as it can,
    # so that a weight is read in the stage that uses it and is not copied across.
    stage_of = dict.fromkeys([*(tensor.op for tensor in graph.outputs), *graph.control_outputs], 0)
    members: defaultdict[int, list[Any]] = defaultdict(list)
    for op in (op for op in reversed(ops) if op in stage_of):
        stage, suited = stage_of[op], op in compilable
        if op not in fixed and not (suited and op.type in _NO_OPS):
            stage += stage % 2 == suited
        members[stage].append(op)
        for earlier in (*(tensor.op for tensor in op.inputs), *op.control_inputs):
            stage_of[earlier] = max(stage_of.get(earlier, 0), stage)
    return [
        Stage(
            _with_constants(members[stage], ops, fixed),
            stage % 2 == 0 and any(op.type not in _NO_OPS for op in {*members[stage]} - fixed),
        )
        for stage in sorted(members, reverse=True)
    ]


def _keeps_behaviour(op: Any, fixed: set[Any]) -> bool:
    """Tell whether XLA computes what this op does. `fixed` holds the ops of constant value."""
    allowed, is_data = _data_inputs(op), [tensor.op not in fixed for tensor in op.inputs]
    return allowed is not None and not op.device and sum(is_data[allowed]) == sum(is_data)


def _data_inputs(op: Any) -> slice | None:
    for names, applies, count in _FEWER_INPUTS:
        if op.type in names.split() and applies(op.inputs[0].dtype):
            return slice(count)
    if op.type == "Cast":
        # The two differ on floats that no integer can hold.
        rounds = op.inputs[0].dtype.is_floating and op.outputs[0].dtype.is_integer
        return slice(0) if rounds else slice(None)
    return _MAY_HOLD_DATA.get(op.type)


def _suits(tensor: Any, captured: set[Any]) -> bool:
    if tensor.dtype == tf.resource:
        return tensor.op in captured
    return bool(tensor.dtype not in _UNSUITED and tensor.shape.is_fully_defined())


def _with_constants(members: list[Any], ops: list[Any], fixed: set[Any]) -> list[Any]:
    """Give a stage its own copy of each constant that it reads, so that XLA can fold it."""
    needed = set(members)
    for op in reversed(ops):
        if op in needed:
            needed.update(tensor.op for tensor in op.inputs if tensor.op in fixed)
    return [op for op in ops if op in needed]
