"""What a run on the CPU cannot show: declared sizes, channels first, warnings and fixes."""

import pytest
import tensorflow as tf

from mathflow import ops
from mathflow.ops.values import Problem, Scalar, Unknown
from mathflow.shapes import dtypes
from mathflow.shapes.solver import Solver
from mathflow.shapes.tensor import Batch, Tensor
from tests.ops.oracle import T, abstracted, call, real_function
from tests.shapes.names import named

B, C, F, G, H, K, S, W = map(named, "BCFGHKSW")
ANY_BATCH = Batch(declared=True)


def floats(*sizes):
    return Tensor.of(dtypes.FLOAT32, sizes)


def ints(*sizes):
    return Tensor.of(dtypes.INT32, sizes)


def apply(name, *args, **kwargs):
    """Return the result, the requirements as text, and the warnings."""
    rule = ops.find(f"tf.{name}")
    checked = rule.bind(args, kwargs, Solver())
    return rule.infer(checked), set(map(str, checked.solver.requirements)), checked.warnings


@pytest.mark.parametrize(
    ("name", "args", "expected", "requirements"),
    [
        (
            "nn.conv2d",
            (floats(B, H, W, 3), floats(5, 3, 3, F), 1, "VALID"),
            floats(B, H - 4, W - 2, F),
            {"H >= 5", "W >= 3"},
        ),
        (
            "nn.conv1d",
            (floats(B, W, 3), floats(K, 3, F), S, "SAME"),
            floats(B, (W + S - 1) // S, F),
            {"S >= 1", "K >= 1"},
        ),
        (
            "nn.conv1d",
            (floats(B, W, 2 * K), floats(3, K, F), 1, "SAME"),
            floats(B, W, F),
            {"K >= 1", "F % 2 == 0"},
        ),
        (
            "nn.conv2d_transpose",
            (floats(B, H, W, C), floats(4, 4, F, C), [B, 2 * H, 2 * W, F], 2),
            floats(B, 2 * H, 2 * W, F),
            set(),
        ),
        (
            "nn.max_pool2d",
            (floats(ANY_BATCH, 2 * H, W, C), 2, 2, "SAME"),
            floats(ANY_BATCH, H, (W + 1) // 2, C),
            set(),
        ),
        ("nn.dropout", (floats(B, C), Scalar("float"), Unknown()), floats(B, C), set()),
        ("nn.embedding_lookup", (floats(K, C), [0, 4]), floats(2, C), {"K >= 5"}),
        ("keras.losses.mse", (floats(B), floats(B, 1)), floats(B), set()),
        (
            "keras.losses.sparse_categorical_crossentropy",
            (ints(ANY_BATCH, 1), floats(ANY_BATCH, C)),
            floats(ANY_BATCH),
            set(),
        ),
        ("image.central_crop", (floats(4 * H, 8, 3), 0.5), floats(2 * H, 4, 3), {"H >= 1"}),
        ("signal.irfft", (Tensor.of(dtypes.COMPLEX64, [H + 2]),), floats(2 * H + 2), set()),
    ],
)
def test_declared_sizes(name, args, expected, requirements):
    assert apply(name, *args) == (expected, requirements, [])


@pytest.mark.parametrize(
    ("channels", "depth", "outputs"), [(C, C // G, F), (G * K, K, G * F), (C, 1, 2 * C)]
)
def test_groups_that_the_signature_shows(channels, depth, outputs):
    result, _, _ = apply("nn.conv1d", floats(B, W, channels), floats(3, depth, outputs), 1, "SAME")
    assert result == floats(B, W, outputs)


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("nn.conv1d", (floats(B, W, C), floats(3, K, F), 1, "SAME"), "C and K differ"),
        ("nn.conv1d", (floats(B, W, C), floats(3, 3, 8), 1, "SAME"), "C and 3 differ"),
        ("nn.conv1d", (floats(B, W, C), floats(3, 1, 8), 1, "SAME"), "C and 1 differ"),
        ("nn.conv1d", (floats(B, 4, 3), floats(5, 3, 8), 1, "VALID"), "does not fit"),
        ("nn.conv2d", (floats(B, 3, H, W), floats(3, 3, 3, 8), 1, "SAME"), "transpose the input"),
        ("nn.conv2d", (floats(B, H, W, 1), floats(1, 1, 1, 1), 1, [[1, 0]] * 4), "be padded"),
        ("concat", ([floats(B, 25, 8, 3), floats(B, 24, 8, 3)], -1), "halving an odd size"),
        ("concat", ([floats(B, 24, 8, 3), floats(B, 12, 8, 3)], 3), "resize, pad or crop"),
        ("concat", ([floats(B, 3), floats(B, 4)], 0), "can be joined with `axis=1`"),
        ("keras.losses.categorical_crossentropy", (floats(B, 2), floats(B, 1)), "binary loss"),
        ("keras.losses.categorical_crossentropy", (floats(B, 5), floats(B, 9)), "have 5 classes"),
        ("keras.losses.binary_crossentropy", (floats(B, 1), floats(B, 9)), "sparse categorical"),
        ("keras.losses.binary_crossentropy", (floats(B, 2), floats(B, 1)), "a unit for each"),
        ("nn.max_pool1d", (floats(B, 2, C), 3, 1, "VALID"), "does not fit"),
        ("nn.max_pool2d", (floats(B, H, W, C), 2, [2, 2, 1, 1], "SAME"), "on the batch axis"),
        ("nn.avg_pool2d", (floats(B, H, W, C), [1, 1, 2, 2], 2, "SAME"), "on the channel axis"),
        ("nn.conv1d_transpose", (floats(B, 3, 8), floats(4, 2, 8), [B, 7, 2], 2), "grows it to 6"),
        ("nn.conv1d_transpose", (floats(B, 3, 8), floats(4, 2, 8), [-1, 6, 2], 2), "tf.shape"),
        ("nn.softmax_cross_entropy_with_logits", (floats(B), floats(B, 10)), "tf.one_hot"),
        ("nn.softmax_cross_entropy_with_logits", (floats(K, 10), floats(B, 10)), "K is not B"),
        ("nn.sparse_softmax_cross_entropy_with_logits", (ints(B, 1), floats(B, 10)), "[..., 0]"),
        ("nn.sparse_softmax_cross_entropy_with_logits", (floats(B, C), floats(B, C)), "one-hot"),
        ("nn.sigmoid_cross_entropy_with_logits", (floats(B), floats(B, 1)), "[..., None]"),
        ("nn.sigmoid_cross_entropy_with_logits", (ints(B), floats(B)), "logits.dtype"),
        ("keras.losses.categorical_crossentropy", (ints(B), floats(B, 10)), "sparse_categorical"),
    ],
)
def test_mistakes_are_explained(name, args, words):
    with pytest.raises(Problem) as caught:
        apply(name, *args)
    assert words in f"{caught.value.message} {caught.value.fix}"


@pytest.mark.parametrize(
    ("name", "args", "words"),
    [
        ("nn.softmax", (floats(B, K, 1),), "axis of size 1"),
        ("nn.log_softmax", (floats(1, K), 0), "axis of size 1"),
        ("nn.l2_normalize", (floats(B, 1), [-1]), "axis of size 1"),
        ("nn.softmax_cross_entropy_with_logits", (floats(B, 1), floats(B, 1)), "axis of size 1"),
        ("nn.softmax_cross_entropy_with_logits", (floats(B, 1), floats(B, 10)), "class ids"),
        ("nn.softmax_cross_entropy_with_logits", (floats(10), floats(10, 10)), "class ids"),
        ("nn.softmax_cross_entropy_with_logits", (floats(K, B, C), floats(B, K, C)), "flattened"),
        ("nn.sparse_softmax_cross_entropy_with_logits", (ints(B), floats(B, 1)), "axis of size 1"),
        ("keras.losses.hinge", (floats(B), floats(B, 1)), "meets all the others"),
        ("keras.losses.poisson", (floats(B, 1), floats(B)), "meets all the others"),
    ],
)
def test_suspicious_calls(name, args, words):
    (warning,) = apply(name, *args)[2]
    assert words in warning.message


def real(*sizes):
    return T("float32", *sizes)


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("conv1d", call(real(2, 3, 9), real(3, 3, 8), 2, "VALID", "NCW")),
        ("conv2d", call(real(2, 3, 9, 8), real(3, 2, 3, 5), [1, 1, 2, 3], "VALID", "NCHW")),
        (
            "conv2d",
            call(real(2, 3, 9, 8), real(3, 2, 3, 5), 2, [[0, 0]] * 2 + [[1, 2]] * 2, "NCHW"),
        ),
        (
            "conv3d",
            call(
                real(2, 7, 8, 9, 4), real(2, 2, 3, 2, 6), [1] * 5, "VALID", "NDHWC", [1, 3, 2, 2, 1]
            ),
        ),
        (
            "depthwise_conv2d",
            call(real(2, 3, 9, 8), real(3, 2, 3, 2), [1, 1, 2, 2], "SAME", "NCHW"),
        ),
        (
            "conv2d_transpose",
            call(real(2, 5, 4, 3), real(3, 3, 7, 5), [2, 7, 8, 6], 2, "SAME", "NCHW"),
        ),
        ("max_pool2d", call(real(2, 3, 9, 8), [2, 3], [1, 1, 2, 3], "VALID", "NCHW")),
        ("avg_pool3d", call(real(2, 3, 9, 8, 7), 2, [1, 2, 3], "SAME", "NCDHW")),
        ("pool", call(real(2, 3, 9), [3], "AVG", [2], "VALID", "NCW")),
    ],
)
def test_what_only_a_gpu_runs_agrees_with_tracing(name, arguments):
    with tf.Graph().as_default():
        args, kwargs = arguments.map(lambda v: v.real() if isinstance(v, T) else v)
        traced = real_function(f"tf.nn.{name}")(*args, **kwargs)
    args, kwargs = abstracted(arguments, lambda sizes: sizes)
    assert apply(f"nn.{name}", *args, **kwargs)[0] == floats(*traced.shape)
