import numpy as np
import pytest
import tensorflow as tf

from tests.checking import check, load

RESULTS = [
    ("[[2, 0], [0, 1]] @ [[2], [3]]", [[4], [3]], "int32"),
    ("[1] + [2] + [3]", [6], "int32"),
    ("[2] * ([100] - [50])", [100], "int32"),
    ("tf.concat([[[2], [3]], [[2], [3]]], axis=1)", [[2, 2], [3, 3]], "int32"),
    ("(a + b) @ a", [[11, 16], [19, 28]], "int32"),
    ("2 * a - b", [[1, 3], [5, 7]], "int32"),
    ("a[:, 0]", [1, 3], "int32"),
    ("-a", [[-1, -2], [-3, -4]], "int32"),
    ("[1, 2] / [2, 2]", [0.5, 1.0], "float64"),
    ("[1, 2] - [0.5, 0.5]", [0.5, 1.5], "float32"),
    ("[0.1, 0.2] * 2.0 * x", [0.2, 0.4], "float64"),
    ("([0.3, 0.1] - [0.1, 0.1]) * x", [0.3 - 0.1, 0.0], "float64"),
    ("x[None] @ a", [[4, 6]], "float64"),
    ("tf.maximum(0, -x)", [0, 0], "float64"),
    ("tf.where([True, False], 0, x)", [0, 1], "float64"),
    ("x / len(x)", [0.5, 0.5], "float64"),
    ("[x[0], 2] * x", [1, 2], "float64"),
    ("tf.reshape(tf.range(4), [-1] + [2, 2])", [[[0, 1], [2, 3]]], "int32"),
    ("tf.pad(a, [[0, 0]] * 2)", [[1, 2], [3, 4]], "int32"),
    ("tf.constant([1, 2] + [3, 4])", [1, 2, 3, 4], "int32"),
    ("tf.zeros([1] + [2])", [[0, 0]], "float32"),
    ("[1] * 3", [1, 1, 1], "int32"),
    ("[1] + [2, 3]", [1, 2, 3], "int32"),
    ("tf.constant(sum(v for v in [1, 2] + [3, 4]))", 10, "int32"),
    ("tf.concat([x] + [x], 0)", [1, 1, 1, 1], "float64"),
]


@pytest.mark.parametrize(("expression", "value", "dtype"), RESULTS)
def test_meaning(tmp_path, expression, value, dtype):
    program = load(
        tmp_path,
        f"""
        @mf.model
        def f(x: Float64[2]):
            a = [[1, 2], [3, 4]]
            b = [[1, 1], [1, 1]]
            return {expression}
    """,
    )
    expected = np.array(value, dtype)
    np.testing.assert_array_equal(
        program.f(tf.ones([2], tf.float64)).numpy(), expected, strict=True
    )
    assert program.f.signature.endswith(
        f"{dtype.title()}[{', '.join(map(str, expected.shape)) or '()'}]"
    )


def test_a_literal_takes_the_dtype_of_each_use(tmp_path):
    program = load(
        tmp_path,
        """
        SHIFT = [1, 2]

        @mf.model
        def f(x: Float[2], n: Int64[2]) -> tuple[Float[2], Int64[2], Float32[2]]:
            scale = [3, 4]
            summed: Float32[2] = scale + SHIFT
            return scale * x + SHIFT, scale * n, summed
    """,
    )
    results = program.f(np.ones(2, "float16"), [1, 1])
    assert [(r.dtype.name, r.numpy().tolist()) for r in results] == [
        ("float16", [4, 6]),
        ("int64", [3, 4]),
        ("float32", [4, 6]),
    ]


def test_the_message_says_where_each_size_comes_from(tmp_path):
    (diagnostic,) = check(
        tmp_path,
        """
        @mf.model
        def classify(x: Float32[B, 2], w: Float32[4, 10]) -> Float32[B, 10]:
            lift = [[1.0, 0.0, 0.5], [0.0, 1.0, 0.5]]
            hidden = tf.nn.relu(x @ lift + [0.1, 0.2, 0.3])
            return tf.nn.softmax(hidden @ w)  # error[tensor-shape]
    """,
    ).diagnostics
    assert diagnostic.message == "cannot multiply [B, 3] by [4, 10]: inner sizes 3 and 4 differ"
    assert (
        diagnostic.notes[0]
        == "3 comes from the literal `lift` (line 12), 4 from parameter `w` (line 11)"
    )
    assert diagnostic.column == 25
