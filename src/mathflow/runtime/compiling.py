"""`jit="auto"`: which graphs XLA leaves as they are, and a race to see if it runs them faster."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Iterator
from typing import Any

import tensorflow as tf

from mathflow.runtime import traces
from mathflow.runtime.traces import Trace

# The ops that do the same under XLA, up to rounding, by the slice of inputs that may hold data.
# The others (axes, sizes, indices) must follow from shapes and constants: XLA compiles again for
# each new size, and clamps an index that TensorFlow would refuse.
_DATA_INPUTS = {
    (0, None): """
        Abs Acos Acosh Add AddN AddV2 Asin Asinh AssignAddVariableOp AssignSubVariableOp
        AssignVariableOp Atan Atan2 Atanh AvgPool AvgPool3D BatchMatMulV2 BatchMatMulV3 BiasAdd
        BiasAddGrad Ceil Conv2D Conv3D Cos Cosh DepthwiseConv2dNative DivNoNan Einsum Elu EluGrad
        EnsureShape Equal Erf Erfc Exp Expm1 Floor FusedBatchNormGradV3 FusedBatchNormV3 Greater
        GreaterEqual Identity IdentityN L2Loss LRN LRNGrad LeakyRelu LeakyReluGrad Less LessEqual
        Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul MatrixDiag MaxPool MaxPool3D
        MaxPoolGrad Maximum Minimum Mul MulNoNan Neg NoOp NotEqual OnesLike Pack ReadVariableOp
        Relu Relu6 Relu6Grad ReluGrad Round Rsqrt RsqrtGrad Select SelectV2 Selu SeluGrad Sigmoid
        SigmoidGrad Sign Sin Sinh Softmax SoftmaxCrossEntropyWithLogits Softplus SoftplusGrad
        Softsign Sqrt SqrtGrad Square SquaredDifference Squeeze StopGradient Sub Tan Tanh TanhGrad
        Unpack ZerosLike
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
_SHAPE_READERS = frozenset(["Shape", "ShapeN", "Size", "Rank"])
# On integers, TensorFlow refuses a zero divisor or a negative power, and XLA does not.
_FLOAT_ONLY = frozenset(["Div", "FloorDiv", "FloorMod", "Pow", "RealDiv", "Reciprocal"])
_CALLS = frozenset(["PartitionedCall", "StatefulPartitionedCall"])

# A shape must come this often before it is worth compiling, and each side is timed this often.
_WARM_UP = 4
_LAPS = 7


def nodes(trace: Trace) -> Iterator[Any]:
    """Yield the ops of a trace, and those of the functions that it calls."""
    definition = trace.concrete.graph.as_graph_def()
    yield from definition.node
    for function in definition.library.function:
        yield from function.node_def


def keeps_behaviour(trace: Trace) -> bool:
    """Tell whether XLA would compute what this graph does, and fail where it does."""
    definition = trace.concrete.graph.as_graph_def()
    bodies = [definition.node, *(function.node_def for function in definition.library.function)]
    return all(map(_is_safe, bodies))


def _is_safe(body: Iterable[Any]) -> bool:
    # The nodes whose values follow from shapes and constants. One that is not in order yet counts
    # as data, which errs on the safe side.
    fixed: set[str] = set()
    for node in body:
        inputs = [name.partition(":")[0] for name in node.input if not name.startswith("^")]
        is_data = [name not in fixed for name in inputs]
        if node.op == "Placeholder" or node.op in _CALLS:
            continue
        if node.op not in _SHAPE_READERS:
            allowed = _data_inputs(node)
            if allowed is None or sum(is_data[allowed]) < sum(is_data):
                return False
        if node.op in _SHAPE_READERS or not any(is_data):
            fixed.add(node.name)
    return True


def _data_inputs(node: Any) -> slice | None:
    def is_integer(attribute: str) -> bool:
        return bool(tf.as_dtype(node.attr[attribute].type).is_integer)

    if node.op in _FLOAT_ONLY:
        return slice(0, 1) if is_integer("T") else slice(None)
    if node.op == "Cast":
        # The two differ on floats that no integer can hold.
        rounds = is_integer("DstT") and tf.as_dtype(node.attr["SrcT"].type).is_floating
        return slice(0) if rounds else slice(None)
    return _MAY_HOLD_DATA.get(node.op)


class Race:
    """Gives the calls of one shape to the graph and to XLA in turn, and then to the faster."""

    def __init__(self, graph: Trace) -> None:
        self.graph = graph
        self.winner: Trace | None = None
        self._compiled: Trace | None = None
        self._warm_calls = 0
        self._seconds: dict[Trace, list[float]] = {}
        self._turn = threading.Lock()

    def __call__(self, inputs: list[Any], fast: bool = False) -> Any:
        # A tape would have XLA compile gradient ops too, which nothing here has judged.
        if not fast:
            return self.graph(inputs)
        if self.winner:
            return self.winner(inputs, fast)
        if not self._turn.acquire(blocking=False):
            return self.graph(inputs, fast)
        try:
            return self._lap(inputs) if self._compiled else self._warm_up(inputs)
        finally:
            self._turn.release()

    def _warm_up(self, inputs: list[Any]) -> Any:
        if self._warm_calls < _WARM_UP:
            result = self.graph(inputs, fast=True)
            self._warm_calls += 1
            return result
        if keeps_behaviour(self.graph):
            # It wraps the graph, so the model's Python does not run again.
            graph, shapes = self.graph, traces.shapes_of(inputs)
            compiled = Trace(graph.name, lambda *given: graph([*given]), shapes, jit=True)
            try:
                result = compiled(inputs)
            except (tf.errors.OpError, ValueError):
                # These ops cannot fail once compiled, so nothing has run.
                pass
            else:
                self._compiled, self._seconds = compiled, {graph: [], compiled: []}
                return result
        self.winner = self.graph
        return self.graph(inputs, fast=True)

    def _lap(self, inputs: list[Any]) -> Any:
        seconds = self._seconds
        contender = min(seconds, key=lambda trace: len(seconds[trace]))
        _wait_for_devices()
        start = time.perf_counter()
        result = contender(inputs, fast=True)
        _wait_for_devices()
        seconds[contender].append(time.perf_counter() - start)
        if all(len(laps) >= _LAPS for laps in seconds.values()):
            self.winner = min(seconds, key=lambda trace: min(seconds[trace]))
        return result


def _wait_for_devices() -> None:
    if any(device.device_type != "CPU" for device in tf.config.list_logical_devices()):
        tf.test.experimental.sync_devices()
