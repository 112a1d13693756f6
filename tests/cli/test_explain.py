import re

import numpy as np
import pytest

from mathflow.cli.abbreviation import with_short_names
from mathflow.shapes.size import Size
from tests.cli.samples import BAD, CLASH, GOOD, program, write


def facts(outcome):
    assert (outcome.status, outcome.err) == (0, "")
    return dict(
        re.findall(r"^(requires|arguments|parameters|operations) +(.*)$", outcome.out, re.M)
    )


def test_each_line_stands_beside_its_types(mathflow):
    assert mathflow("explain", write("net.py", GOOD)).out.splitlines() == [
        "classify(x: Float32[B, 2], w: Float32[3, 10]) -> Float32[B, 10]",
        "net.py:7",
        " 7 | def classify(x: Float32[B, 2], w: Float32[3, 10]) -> Float32[B, 10]:",
        " 8 |     lift = [[1.0, 0.0, 0.5], [0.0, 1.0, 0.5]]   lift: Float32[2, 3]",
        " 9 |     hidden = tf.nn.relu(x @ lift)               hidden: Float32[B, 3]",
        "10 |     return tf.nn.softmax(hidden @ w)            Float32[B, 10]",
        "",
        "requires    nothing",
        "arguments   2*B + 30 numbers",
        "parameters  0",
        f"operations  {2 * 2 * 3 + 3 + 2 * 3 * 10 + 10}*B",
    ]


def test_helpers_and_requirements(mathflow):
    program("""
    def halves(x):
        n, d = x.shape
        return tf.split(x, 2, axis=1)
    @mf.model
    def f(x: Float32[N, D]):
        a, b = halves(x)
        return a * b
    """)
    outcome = mathflow("explain", "net.py:f")
    assert "a, b: Float32[N, D//2]" in outcome.out and "n = N, d = D" in outcome.out
    assert facts(outcome)["requires"] == "D % 2 == 0, for `tf.split` (line 8)"


@pytest.mark.parametrize(
    ("body", "count"),
    [
        ("return tf.matmul(x, x, transpose_a=True)", "2*D*D*N"),
        ("return tf.einsum('nd,md->nm', x, x)", "2*D*N*N"),
        ("return tf.tensordot(x, x, [[0], [0]])", "2*D*D*N"),
        ("return tf.transpose(x)[::2]", "0"),
        ("return tf.nn.conv1d(x[None, :, :1], tf.ones([3, 1, 5]), 1, 'SAME')", "30*N"),
        ("return double(double(x[:, :, None]))", "2*D*N"),
        ("for _ in range(3): x = -x\n    return x", "3*D*N"),
        ("for _ in range(x.shape[0]): x = -x\n    return x", "D*N*N"),
        ("for _ in tf.range(1000): x = -x\n    return x", "1,000*D*N"),
        ("return tf.map_fn(lambda row: row * 2, x)", "D*N"),
        ("return tf.linalg.svd(-x)", "D*N, not counting tf.linalg.svd"),
        ("return -tf.raw_ops.Relu(features=x)", "0, not counting unchecked code"),
    ],
)
def test_operation_counts(mathflow, body, count):
    double = "@mf.model\ndef double(x: Float32[..., T]):\n    return x * 2\n"
    program(f"{double}@mf.model\ndef f(x: Float32[N, D]):\n    {body}\n")
    assert facts(mathflow("explain", "net.py:f"))["operations"] == count


def test_grouped_heads_save_only_the_projections_of_keys_and_values(mathflow):
    def operations(layer):
        model = "@mf.model\ndef f(x: Float32[1, 5, 6]):\n    return attend(x, x)\n"
        program(f"attend = tf.keras.layers.{layer}\n{model}")
        return int(facts(mathflow("explain", "net.py:f"))["operations"].replace(",", ""))

    saved = operations("MultiHeadAttention(4, 3)") - operations("GroupQueryAttention(3, 4, 1)")
    # Two projections of 5 positions from 6 features, each to 3 heads fewer of depth 3.
    assert saved == 2 * (2 * 5 * 6 * 3 * 3)


def test_the_parameter_count_is_that_of_the_real_variables(mathflow):
    path = program("""
    scale = tf.Variable(tf.ones([7]))
    class Net(tf.Module):
        def __init__(self):
            self.conv = tf.keras.layers.Conv1D(4, 3, padding="same")
            self.lstm = tf.keras.layers.LSTM(5)
            self.ws = [tf.Variable(tf.ones([5, 5])) for _ in range(2)]
            self.out = tf.Variable(tf.ones([5, 7]))
        @mf.model
        def call(self, x: Float32[B, T, 4]):
            y = self.lstm(self.conv(self.conv(x)))
            for w in self.ws:
                y = y @ w @ w
            return y @ self.out * scale * scale
    """)
    plain = {}
    exec(path.read_text().replace("@mf.model", ""), plain)
    net = plain["Net"]()
    net.call(np.ones([1, 2, 4], "float32"))
    variables = [*net.conv.weights, *net.lstm.weights, *net.ws, net.out, plain["scale"]]
    expected = sum(np.prod(tuple(variable.shape)) for variable in variables)
    assert facts(mathflow("explain", "net.py:Net.call"))["parameters"] == str(expected)


def test_a_wrong_model_is_shown_up_to_its_error(mathflow):
    status, out, err = mathflow("explain", write("net.py", BAD))
    assert status == 1 and "hidden: Float32[B, 3]" in out and CLASH in err


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("net.py:clasify", "did you mean `classify`?"),
        ("net.py:other", "it has `classify`"),
        ("plain.py", "defines no model"),
        ("missing.py:f", "No such file"),
        (".", "Is a directory"),
    ],
)
def test_bad_targets(mathflow, target, complaint):
    write("net.py", GOOD), write("plain.py", "")
    status, _, err = mathflow("explain", target)
    assert status == 2 and complaint in err


def test_counts_use_short_names_where_those_are_clear():
    width, a, b, again = map(Size.fresh, ["self.config.width", "a.depth", "b.depth", "a.depth"])
    assert list(map(str, with_short_names([width * 2, a + again + b]))) == [
        "2*width",
        "2*a.depth + b.depth",
    ]
