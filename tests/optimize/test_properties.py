"""Properties of matrices: what is inferred, what is declared and checked, and what both allow."""

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow.cli import main
from tests.optimize import harness

EYE = "tf.eye(len(a), dtype=a.dtype)"
PD = "N N PositiveDefinite"
GRAM = "a @ tf.transpose(a)"
KERNEL = "tf.exp(-tf.reduce_sum((a[:, None] - a[None]) ** 2, -1) / 2)"
LOW_RANK = "(u @ tf.transpose(u) + tf.linalg.diag(tf.exp(d)))"
INFORMATION = "tf.linalg.inv(tf.linalg.inv(p) + tf.transpose(h) @ {} @ h) @ tf.transpose(h)"

# The parameters, what is returned, and text that shows that the rewrite fired.
REWRITES = {
    "a ridge": ({"a": "N K", "y": "N M"}, f"tf.linalg.solve({GRAM} + {EYE}, y)", "_Cholesky("),
    "a kernel": ({"a": "N K", "y": "N 1"}, f"tf.linalg.inv({KERNEL} + {EYE}) @ y", "_Cholesky("),
    "a congruence": (
        {"a": "N K", "s": "K K PositiveDefinite", "y": "1 N"},
        f"y @ tf.linalg.inv(a @ s @ tf.transpose(a) + {EYE})",
        "_LowRank(",
    ),
    "weights": (
        {"a": "N K", "w": "K K Diagonal PositiveDefinite", "y": "N 1"},
        f"tf.linalg.solve(a @ w @ tf.transpose(a) + {EYE}, y)",
        "_Cholesky(",
    ),
    "a batch": ({"s": f"B {PD}", "y": "B N K"}, "tf.linalg.solve(s, y)", "_Cholesky("),
    "any batch": ({"s": f"... {PD}"}, "tf.linalg.det(s)", "_slogdet("),
    "every determinant": (
        {"s": PD, "y": "N 1"},
        "tf.linalg.solve(s, y), tf.linalg.det(s), tf.linalg.logdet(s), tf.linalg.slogdet(s).sign",
        "_logdet(factors)",
    ),
    "a divergence": ({"s": PD, "t": PD}, "tf.linalg.trace(tf.linalg.solve(s, t))", "_trace_of"),
    "distances": (
        {"s": PD, "x": "M N"},
        "tf.linalg.trace(x @ tf.linalg.inv(s) @ tf.transpose(x))",
        "_quadratic(",
    ),
    "precisions": ({"s": PD}, "tf.linalg.diag_part(tf.linalg.inv(s))", "_quadratic("),
    "an upper triangle": (
        {"a": "N N UpperTriangular", "y": "K N"},
        "y @ tf.linalg.inv(a), tf.linalg.solve(a, tf.transpose(y))",
        "lower=False",
    ),
    "a band": (
        {"a": "N N", "y": "N 1"},
        "tf.linalg.solve(tf.linalg.band_part(a, -1, 0), y)",
        "triangular_solve(",
    ),
    "a triangular inverse": ({"a": "N N LowerTriangular"}, "tf.linalg.inv(a)", "_eye_like("),
    "triangular factors": (
        {"a": "N N LowerTriangular", "y": "N 1"},
        f"tf.linalg.solve({GRAM}, y), tf.linalg.logdet({GRAM}), tf.linalg.det(a)",
        "_pivot_logdet(",
    ),
    "a diagonal": ({"w": "N N Diagonal", "a": "N K"}, "tf.linalg.inv(w) @ a", "_nonzero("),
    "a batch of diagonals": ({"w": "N N N Diagonal", "a": "N N K"}, "w @ a", "expand_dims"),
    "a transposed product": (
        {"s": "N N Symmetric", "a": "K N"},
        "tf.sin(a @ s), tf.sin(s @ tf.transpose(a))",
        "Rewritten",
    ),
    "woodbury": (
        {"u": "N K", "d": "N", "y": "N M"},
        f"tf.linalg.solve({LOW_RANK}, y)",
        "_woodbury(",
    ),
    "rank one": (
        {"u": "N 1", "d": "N", "y": "N 1"},
        f"tf.linalg.inv({LOW_RANK}) @ y",
        "_woodbury(",
    ),
    "an unsymmetric update": (
        {"a": "N K", "v": "K N", "y": "1 N"},
        f"y @ tf.linalg.inv(9 * {EYE} + a @ v), tf.linalg.inv(9 * {EYE} + a @ v) @ a",
        "_push_through(",
    ),
    "the lemma": ({"u": "N K", "d": "N"}, f"tf.linalg.logdet({LOW_RANK})", "_low_rank_logdet("),
    "a gain": (
        {"p": PD, "h": "K N", "r": "K K PositiveDefinite"},
        INFORMATION.format("tf.linalg.inv(r)") + " @ tf.linalg.inv(r)",
        "_gain(",
    ),
    "a gain with white noise": (
        {"p": PD, "h": "K N", "y": "K M"},
        INFORMATION.replace("{} @ h", "h / 0.3") + " @ y",
        "_gain(",
    ),
}


def model_of(folder, shapes, result, **options):
    return mf.model(harness.returning(folder, shapes, result), **options)


@pytest.mark.parametrize("name", REWRITES)
def test_rewrite(name, tmp_path):
    shapes, result, sign = REWRITES[name]
    model = harness.assert_same(
        harness.returning(tmp_path, shapes, result), harness.sample(shapes), shapes
    )
    assert sign in harness.body_of(model)


def test_one_factorisation_serves_all_uses(tmp_path):
    source = f"""
        def f({harness.signature({"s": PD, "y": "N 1"})}):
            sign, log = tf.linalg.slogdet(s)
            fit = tf.transpose(y) @ tf.linalg.inv(s) @ y
            return fit + sign * log + tf.math.log(tf.linalg.det(s)), tf.linalg.solve(s, 2 * y)
        """
    model = mf.model(harness.load(tmp_path, source).f)
    specs = tf.TensorSpec([900, 900], tf.float64), tf.TensorSpec([900, 1], tf.float64)
    graph = (
        tf.function(next(harness.variants(model)), autograph=False)
        .get_concrete_function(*specs)
        .graph
    )
    heavy = [
        op.type
        for op in graph.get_operations()
        if op.type in ("Cholesky", "MatrixInverse", "MatrixSolve", "LogMatrixDeterminant")
        and op.inputs[0].shape[0] == 900
    ]
    assert heavy == ["Cholesky"]


@pytest.mark.parametrize(
    "matrix",
    [
        "a @ b",
        "a @ b @ tf.transpose(a)",
        "a * tf.transpose(b)",
        "tf.exp(a[:, :1] - tf.transpose(a[:, :1]))",
        "tf.reduce_sum(a, 1)[:, None] + tf.reduce_mean(a, 1)",
        "tf.linalg.diag(a[0]) @ (b + tf.transpose(b))",
    ],
)
def test_what_is_not_symmetric_is_not_taken_for_it(matrix, tmp_path):
    shapes = {"a": "N N", "b": "N N", "y": "N 1"}
    assert (
        "_Cholesky"
        not in model_of(tmp_path, shapes, f"tf.linalg.solve({matrix} + {EYE}, y)").source
    )


def outcome(function, *arguments):
    try:
        return harness.values_and_gradients(
            function, [tf.constant(x, tf.float64) for x in arguments]
        )
    except tf.errors.InvalidArgumentError as error:
        assert "not invertible" in error.message
        return []


@pytest.mark.parametrize(
    ("result", "a", "d"),
    [
        (f"tf.linalg.inv({GRAM}) @ y", [[1, 2], [1, 2], [3, 1]], [0, 0, 0]),
        (f"tf.linalg.inv({GRAM} + tf.linalg.diag(d)) @ y", [[1, 2], [0, 1], [3, 1]], [-4, 1, -2]),
        (f"tf.linalg.inv({GRAM} + tf.linalg.diag(d)) @ y", [[1, 2], [0, 1], [3, 1]], [0, 1, 0]),
        (f"tf.linalg.inv({GRAM} + tf.linalg.diag(d)) @ y", [[1, 2], [1, 2], [3, 1]], [0, 0, 1]),
        (f"y * tf.linalg.det({GRAM} + tf.linalg.diag(d))", [[1, 2], [0, 1], [3, 1]], [-9, 1, 2]),
        ("tf.linalg.inv(tf.linalg.band_part(a, -1, 0)) @ y", np.diag([1, 0, 2]), [0, 0, 0]),
        ("tf.linalg.inv(tf.linalg.cholesky(a)) @ y", np.diag([1, -1, 2]), [0, 0, 0]),
    ],
)
def test_singular_and_indefinite_data_give_what_they_gave(result, a, d, tmp_path):
    shapes = {"a": "N K" if len(a[0]) == 2 else "N N", "d": "N", "y": "N 1"}
    written, arguments = harness.returning(tmp_path, shapes, result), (a, d, [[1], [2], [4]])
    expected = outcome(written, *arguments)
    for variant in harness.variants(mf.model(written)):
        harness.assert_close(outcome(variant, *arguments), expected)


def test_a_nan_in_a_gradient_is_not_hidden(tmp_path):
    model = model_of(
        tmp_path, {"s": "200 200 PositiveDefinite", "y": "200 1"}, "tf.linalg.solve(s, y)"
    )
    s, y = tf.eye(200, dtype=tf.float64), tf.fill([200, 1], np.float64("nan"))
    assert np.isnan(harness.values_and_gradients(model, [s, y])[1]).any()


def test_second_derivatives_and_a_saved_model(tmp_path):
    shapes = {"a": "300 2", "y": "300 1"}
    result = f"tf.reduce_sum(tf.linalg.solve({KERNEL} + {EYE}, y) ** 2)"
    written, module = harness.returning(tmp_path, shapes, result), tf.Module()
    module.f = (model := mf.model(written)).get_concrete_function()
    tf.saved_model.save(module, tmp_path / "saved")
    a, y = harness.draw(shapes.values(), {}, np.random.default_rng(0))

    def second(function):
        with tf.GradientTape() as outer:
            outer.watch(a)
            size = tf.reduce_sum(harness.values_and_gradients(function, [a, y])[1] ** 2)
        return [outer.gradient(size, a)]

    assert "_Cholesky(" in model.source
    for function in model, tf.saved_model.load(tmp_path / "saved").f:
        harness.assert_close(second(function), second(written))


def spoiled(size, properties):
    """Return a matrix that misses its properties in one far corner."""
    matrix = np.eye(size)
    if properties == "PositiveDefinite":
        matrix[-1, -2] = matrix[-2, -1] = 2
    elif properties == "Diagonal PositiveDefinite":
        matrix[-1, -1] = -1
    else:
        matrix[(-1, -2) if properties == "UpperTriangular" else (-2, -1)] = 1e-6
    return matrix


@pytest.mark.parametrize("size", [3, 200])
@pytest.mark.parametrize(
    ("properties", "words"),
    [
        ("Symmetric", "symmetric"),
        ("PositiveDefinite", "positive definite"),
        ("LowerTriangular", "lower triangular"),
        ("UpperTriangular", "upper triangular"),
        ("Diagonal", "diagonal"),
        ("Diagonal PositiveDefinite", "positive definite"),
    ],
)
def test_a_false_declaration_is_an_error(properties, words, size, tmp_path):
    model = model_of(tmp_path, {"a": f"N N {properties}", "y": "N 1"}, "tf.linalg.inv(a) @ y")
    y = np.ones([size, 1])
    np.testing.assert_array_equal(model(np.eye(size), y), y)
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=f"`a` of `f` is declared {words}, but"
    ):
        model(spoiled(size, properties), y)


def test_a_definite_matrix_must_be_symmetric(tmp_path):
    with pytest.raises(
        tf.errors.InvalidArgumentError, match="definite, so it is declared symmetric"
    ):
        model_of(tmp_path, {"a": PD}, "2 * a")(spoiled(3, "Symmetric"))


def test_a_false_declaration_without_the_optimizer_and_under_xla(tmp_path):
    shapes, a = {"a": "N N LowerTriangular"}, spoiled(3, "LowerTriangular")
    with pytest.raises(tf.errors.InvalidArgumentError, match="declared lower triangular"):
        model_of(tmp_path, shapes, "2 * a", optimize=False)(a)
    assert np.isnan(model_of(tmp_path, shapes, "2 * a", jit=True)(a)).all()


@pytest.mark.parametrize("size", [30, 200])
def test_rounding_is_no_false_alarm(size, tmp_path):
    """A kernel of close points is all but singular, and a product not quite symmetric."""
    points, rng = np.linspace(0, 1, size, dtype=np.float32), np.random.default_rng(0)
    a = np.float32(rng.normal(size=(size, size)) * 10 ** rng.uniform(-3, 3, (size, 1)))
    written = harness.returning(tmp_path, {"s": PD}, "2 * s", "Float32")
    for s in np.exp(-((points[:, None] - points) ** 2)), a * (points + 1) @ a.T:
        scale = np.sqrt(np.outer(s.diagonal(), s.diagonal()))
        np.testing.assert_allclose(mf.model(written)(s) / scale, 2 * s / scale, atol=1e-5)


PLACES = """
    Covariance = Annotated[Float64[N, N], mf.PositiveDefinite]

    class Belief(NamedTuple):
        mean: Float64[N, 1]
        covariance: Covariance

    def field(s: Float64[N, N], y: Float64[N, 1]):
        return read(Belief(y, s))

    def read(belief: Belief):
        return tf.linalg.solve(belief.covariance, belief.mean)

    def unpacked(s: Float64[N, N], y: Float64[N, 1]):
        return unpack(Belief(y, s))

    def unpack(belief: Belief):
        y, s = belief
        return tf.linalg.solve(s, y)

    def variable(s: Float64[N, N], y: Float64[N, 1]):
        k: Covariance = 2 * s
        return tf.linalg.solve(k, y)

    def optional(s: Covariance | None, y: Float64[N, 1]):
        return y if s is None else s @ y

    def result(s: Float64[N, N], y: Float64[N, 1]) -> Covariance:
        return 2 * s
    """


@pytest.mark.parametrize("name", ["field", "unpacked", "variable", "optional", "result"])
def test_where_a_declaration_may_stand(name, tmp_path):
    written = getattr(harness.load(tmp_path, PLACES), name)
    model, s, y = mf.model(written), tf.constant(np.eye(3) + 1), tf.ones([3, 1], tf.float64)
    harness.assert_close([model(s, y)], [written(s, y)])
    assert ("_Cholesky(" in model.source) == (name not in ("optional", "result"))
    with pytest.raises(tf.errors.InvalidArgumentError, match="declared positive definite"):
        model(-s, y)


def test_a_declared_variable_can_still_be_trained_in_the_model(tmp_path):
    source = """
        def f(s: Annotated[Float64[N, N], mf.Symmetric]):
            with tf.GradientTape() as tape:
                loss = tf.reduce_sum(s * s)
            s.assign_sub(tape.gradient(loss, s) / 4)
        """
    model, s = mf.model(harness.load(tmp_path, source).f), tf.Variable(np.eye(2))
    model(s)
    np.testing.assert_array_equal(s, np.eye(2) / 2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="declared symmetric"):
        model(tf.Variable(np.tri(2)))


@pytest.mark.parametrize(
    ("annotation", "words"),
    [
        ("Float64[N], mf.Diagonal", "only a matrix can"),
        ("Float64[N, M], mf.Symmetric", "only a square matrix"),
        ("Int32[N, N], mf.PositiveDefinite", "only a matrix of floats"),
    ],
)
def test_a_declaration_that_cannot_hold_is_refused(annotation, words, tmp_path):
    written = harness.load(tmp_path, f"def f(a: Annotated[{annotation}]):\n    return a").f
    with pytest.raises(mf.MathflowError, match=words):
        mf.model(written).check()


def test_explain_lists_the_properties(tmp_path, capsys):
    source = f"""
        @mf.model
        def f({harness.signature({"a": "N K", "w": "K K Diagonal PositiveDefinite"})}):
            s = a @ w @ tf.transpose(a)
            return tf.linalg.inv(s + 0.1 * {EYE}), tf.linalg.inv(tf.linalg.band_part(s, 0, -1))
        """
    assert main(["explain", harness.load(tmp_path, source).__file__]) == 0
    printed = capsys.readouterr().out
    assert "`w` is diagonal, positive definite (declared" in printed
    assert "`s` is positive semidefinite (inferred" in printed
    assert "is positive definite (inferred" in printed
    assert "`tf.linalg.band_part(s, 0, -1)` is upper triangular" in printed
