"""What the optimizer must leave alone, and how it treats names, regions, calls and effects."""

import textwrap

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from tests.optimize import harness

HEAD = "def f(a: Float64[N, N], b: Float64[N, N], v: Float64[N, 1]):"


def written(folder, body, before=""):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return harness.load(folder, f"{before}\n{HEAD}\n{body}").f


def arguments(size=3):
    return harness.draw(["N N", "N N", "N 1"], {"N": size}, np.random.default_rng(0))


def checked(folder, body, before=""):
    return harness.body_of(harness.assert_same(written(folder, body, before), [arguments()]))


UNTOUCHED = {
    "a network": (
        "x: Float32[B, N], w: Float32[N, K], c: Float32[K], u: Float32[K, M]",
        "tf.nn.softmax(tf.nn.relu(x @ w + c) @ u / 8.0)",
    ),
    "a recurrent cell": (
        "x: Float32[B, N], w: Float32[N, K], h: Float32[B, K], u: Float32[K, K]",
        "tf.tanh(x @ w + h @ u)",
    ),
    "a normalisation": (
        "x: Float32[B, N], g: Float32[N], w: Float32[N, K]",
        "((x - tf.reduce_mean(x, -1, keepdims=True)) * g + g) @ w",
    ),
    "the best order": ("a: Float32[N, N], v: Float32[N, 1]", "a @ (a @ v)"),
    "tiny matrices": ("a: Float32[3, 3], v: Float32[3, 1]", "a @ a @ v"),
    "half precision": ("a: Float16[N, N], v: Float16[N, 1]", "a @ a @ v"),
    "a mean of integers": ("a: Int32[N, N], b: Int32[N, N]", "tf.reduce_mean(a @ b)"),
    "a sum of squares": ("a: Float32[N, 9], b: Float32[9, N]", "tf.reduce_sum((a @ b) * (a @ b))"),
    "a difference of plain tensors": ("a: Float32[N, N], v: Float32[N, 1]", "(a - v) @ a"),
    "a size that may broadcast": (
        "a: Float32[None, 9], b: Float32[9, M], c: Float32[None, M], v: Float32[M, 1]",
        "(a @ b + c) @ v",
    ),
}


@pytest.mark.filterwarnings("ignore:(?s).*tensor-suspicious")
@pytest.mark.parametrize("name", UNTOUCHED)
def test_untouched(name, tmp_path):
    parameters, result = UNTOUCHED[name]
    model = mf.model(harness.load(tmp_path, f"def f({parameters}):\n    return {result}").f)
    assert "Rewritten" not in model.source
    assert not model.graph.pinned


def test_optimize_false_turns_all_off(tmp_path):
    function = written(tmp_path, "unused = a + b\nreturn a @ b @ v + a @ b @ v")
    source = harness.body_of(mf.model(optimize=False)(function))
    assert source.count("tf.matmul(a, b)") == 2
    assert "a + b" in source


def test_names_and_comments_are_kept(tmp_path):
    source = checked(
        tmp_path,
        """
        # The whole map.
        both = a @ b
        unused = tf.exp(a)
        image = both @ v
        return tf.sin(image)
        """,
    )
    assert "# The whole map." in source
    assert "image = tf.matmul(a, tf.matmul(b, v))" in source
    assert "Dropped as unused: `unused`" in source
    assert "tf.exp" not in source


def test_a_variable_that_is_bound_again_keeps_its_old_value(tmp_path):
    source = checked(
        tmp_path,
        """
        t = a @ b
        a = tf.sin(b)
        b = tf.cos(a)
        t = t @ v
        return t + a + b
        """,
    )
    assert "reordered" in source


def test_a_value_that_is_returned_is_not_bypassed(tmp_path):
    assert "tf.matmul(t, v)" in checked(tmp_path, "t = a @ b\nreturn t, t @ v")


def test_roots_that_need_each_other(tmp_path):
    source = checked(
        tmp_path,
        """
        scale = tf.linalg.diag(v[:, 0])
        both = scale @ a @ scale
        return both @ tf.sin(both @ b)
        """,
    )
    assert "tf.linalg.diag" not in source


@pytest.mark.parametrize("handed", ["t", "alias", "pair[0]", "tf.cast(t, tf.float64)"])
def test_a_value_handed_to_a_tape_keeps_its_place(handed, tmp_path):
    checked(
        tmp_path,
        f"""
        with tf.GradientTape() as tape:
            tape.watch(a)
            other = tf.sin(a @ b)
            t = a @ b
            alias = t
            pair = (t, v)
            loss = tf.reduce_sum(t @ v) + tf.reduce_sum(other * (a @ b))
        return tape.gradient(loss, {handed})
        """,
    )


@pytest.mark.parametrize(
    "passing", ["tf.keras.activations.linear(t)", "tf.nn.dropout(t, 0)", "tf.add_n([t])"]
)
def test_a_value_that_an_op_may_hand_to_a_tape_is_not_merged(passing, tmp_path):
    body = f"""
        with tf.GradientTape() as tape:
            tape.watch(v)
            t = v * 2
            loss = t * t + v * 2
            handed = {passing}
        return tape.gradient(loss, handed, unconnected_gradients="zero")
        """
    function = written(tmp_path, body)
    harness.assert_close([mf.model(function)(*arguments())], [function(*arguments())])


@pytest.mark.parametrize(
    "test",
    [
        "found = 2 in sneak",
        "found = sneak == 2",
        "found = sneak or 2",
        "assert sneak",
        "if sneak:\n    pass",
    ],
)
def test_nothing_crosses_a_test_of_an_object(test, tmp_path):
    before = """
state = tf.Variable(np.float64(1))
def bump(*_):
    state.assign_add(1)
    return True
sneak = type("Sneak", (), dict.fromkeys(["__contains__", "__eq__", "__bool__"], bump))()
"""
    function = written(tmp_path, f"first = state * 2\n{test}\nreturn state * 2 - first", before)
    assert mf.model(function)(*arguments()) == 2


def test_max_and_min_treat_nan_as_python_does(tmp_path):
    body = "x, y = v[0, 0], v[1, 0]\nreturn max(x, y), max(y, x), min(x, y), min(y, x), max(0.5, y)"
    function, (a, b, _) = written(tmp_path, body), arguments(2)
    v = tf.constant([[1], [np.nan]], tf.float64)
    np.testing.assert_array_equal(mf.model(function)(a, b, v), function(a, b, v))


def test_nothing_crosses_into_a_tape(tmp_path):
    source = checked(
        tmp_path,
        """
        t = a @ b
        with tf.GradientTape() as tape:
            tape.watch([a, v])
            loss = tf.reduce_sum(t @ v + a @ b @ v)
        return tape.gradient(loss, [a, v])
        """,
    )
    assert "Rewritten" in source


def test_reads_of_a_variable_do_not_cross_an_assignment(tmp_path):
    body = """
        before = state @ a
        state.assign(b)
        return before @ v + state @ a @ v, state @ a, state.assign(a), state @ a
        """
    function = written(tmp_path, body, "N = 99\nstate = tf.Variable(tf.ones([N, N], tf.float64))")
    a, b, v = arguments(99)
    first, second, _, third = mf.model(function)(a, b, v)
    expected = [tf.ones_like(a) @ a @ v + b @ a @ v, b @ a, a @ a]
    harness.assert_close([first, second, third], expected)


def test_random_values_are_neither_merged_nor_dropped(tmp_path):
    draw = "tf.random.normal([3, 1], dtype=tf.float64)"
    model = mf.model(written(tmp_path, f"unused = {draw}\nreturn {draw} - {draw}"))
    assert model.source.count("tf.random.normal") == 3
    assert np.all(model(*arguments()) != 0)


def test_algebra_after_an_effect(tmp_path):
    source = checked(tmp_path, 'return a @ v + tf.debugging.check_numerics(a, "a") @ b @ v')
    assert "tf.matmul(operand_2, tf.matmul(b, v))" in source


def test_a_named_product_of_items(tmp_path):
    source = checked(tmp_path, 'p = {"a": a, "b": b}\nt = p["a"] @ p["b"]\nreturn t @ v')
    assert "reordered" in source


def test_a_variable_that_is_bound_inside_an_expression(tmp_path):
    checked(tmp_path, "return a @ (a := b + 1) @ v")


@pytest.mark.parametrize(
    "between",
    [
        "n, m = a.shape",
        "n = t.shape[0] + len(t)\nv = v * n",
        "v = v * tf.cast(tf.shape(t)[1], tf.float64)",
        "assert len(a) > 1",
        "a, b = tf.unstack(tf.stack([b, a]))",
        'v = tf.debugging.check_numerics(v, "v")',
        "if len(v) > 2:\n    a = -b\n    v = a @ v",
        "t, v = t @ a, 2 * v",
    ],
)
def test_across_a_statement_that_changes_no_tensor(between, tmp_path):
    source = checked(tmp_path, f"t = a @ b\n{between}\nreturn t @ v + a @ v")
    assert "tf.matmul(a, b)" not in source


def test_random_values_are_drawn_in_the_written_order(tmp_path):
    draw = "tf.random.normal([len(a), 1], dtype=tf.float64)"
    function = written(tmp_path, f"t = a @ b\nfirst = {draw}\nreturn t @ {draw}, a @ a @ first")
    model, results = mf.model(function), []
    for compiled in model, tf.function(function):
        tf.random.set_seed(0)
        results.append(compiled(*arguments()))
    tf.random.set_seed(None)
    harness.assert_close(*results)
    assert "tf.matmul(a, b)" not in model.source


def test_roots_on_two_sides_of_an_effect(tmp_path):
    body = """
        p = tf.linalg.inv(a)
        first = p @ v
        w = tf.debugging.check_numerics(2 * v, "w")
        return first, p @ w
        """
    checked(tmp_path, body)


def test_a_failed_check_leaves_the_variables_as_written(tmp_path):
    body = """
        t = a
        with contextlib.suppress(AssertionError):
            t = a @ b @ a
            assert not OPTIONS
            t = b @ b @ b
        return t
        """
    function = written(tmp_path, body, "import contextlib\nOPTIONS = {object()}")
    harness.assert_close([mf.model(function)(*arguments())], [function(*arguments())])


def test_a_value_that_only_a_plan_in_a_branch_reads_is_kept(tmp_path):
    body = """
        s = tf.sin(v)
        for _ in range(1):
            t = a @ b
            v = t @ s + t @ (t @ s) / tf.reduce_mean(t)
        return v
        """
    assert "def as_written" in checked(tmp_path, body)


@pytest.mark.parametrize(
    "result",
    [
        "[a @ b @ x for x in (v, 2 * v)]",
        "sum(c * a @ b @ v for c in (1.0, 2.0))",
        "[tf.reduce_mean(tf.sin(a) @ b) for a in (a, b)]",
        "tf.map_fn(lambda x: a @ b @ x, tf.stack([v, v]))",
        "a @ b @ v if len(v) > 1 else v",
        '{"y": a @ b @ v}',
    ],
)
def test_inside_expressions(result, tmp_path):
    assert "reordered" in checked(tmp_path, f"return {result}")


def test_identical_calls_of_a_pure_helper_are_merged(tmp_path):
    helpers = "def wave(x):\n    return tf.sin(x)\ndef times(k):\n    return lambda x: k * x\n"
    helpers += "two, three = times(2), times(3)"
    source = checked(tmp_path, "return wave(a) + wave(b) * wave(a) + two(a) - three(a)", helpers)
    assert source.count("wave(a)") == 1


def test_across_a_helper_with_a_default_a_constant_and_a_shape(tmp_path):
    helper = """
RIDGE = 0.5
def ridge(x, scale=2.0):
    n, d = x.shape
    gram = tf.transpose(x) @ x + scale * RIDGE * tf.eye(d, dtype=tf.float64)
    return tf.linalg.inv(gram) @ tf.transpose(x)
"""
    assert "ridge(" not in checked(tmp_path, "return ridge(a) @ v", helper)
    # Here the caller's own variable hides the constant.
    checked(tmp_path, "RIDGE = 9 * v\nreturn ridge(a) @ RIDGE", helper)


@pytest.mark.parametrize(
    "body",
    [
        "for _ in range(2):\n    t = a @ b\n    v = t @ v\nreturn v",
        "for _ in tf.range(2):\n    t = a @ b\n    v = t @ v\nreturn v",
        "if v[0, 0] < 9:\n    v = a @ b @ v\nreturn v",
        "def step(x):\n    return a @ b @ x\nreturn step(v)",
    ],
)
def test_inside_regions(body, tmp_path):
    assert "reordered" in checked(tmp_path, body)


@pytest.mark.parametrize(
    "body",
    [
        "t = a\nfor _ in range(2):\n    v = t @ v\n    t = a @ b\n    v = t @ v\nreturn v",
        "for i in range(3):\n    t = a @ b\n    if i == 1:\n        break\n    t = b\nreturn t",
        "def late():\n    return t\nt = a @ b\nv = t @ v\nreturn late() @ v",
        "late = lambda: t\nt = a @ b\nv = t @ v\nreturn late() @ v",
        "t = a @ b\nv = t @ v\nreturn [t @ x for x in (v, v)]",
        "x, y = [], []\nfirst = [a]\nsecond = [a]\nfirst.append(b)\nreturn first + second + x + y",
    ],
)
def test_values_that_later_code_reads_are_kept(body, tmp_path):
    checked(tmp_path, body)


@pytest.mark.parametrize(
    "callee",
    [
        "def product(x, y):\n    t = x @ y\n    return 2 * t",
        "@mf.model\ndef product(x: Float[M, N], y: Float[N, K]):\n    return x @ y",
    ],
)
def test_across_a_call(callee, tmp_path):
    source = checked(tmp_path, "return product(a, y=b) @ v, tf.sin(product(b, a))", callee)
    assert "tf.matmul(a, tf.matmul(b, " in source
    assert "(b, a))" in source


@pytest.mark.parametrize(("decorator", "call"), [("", "()"), ("@property", "")])
def test_attributes_and_python_numbers(decorator, call, tmp_path):
    module = harness.load(
        tmp_path,
        f"""
        class Adapter(tf.Module):
            def __init__(self, size, rank):
                self.rank = rank
                self.w = tf.Variable(tf.random.stateless_normal([size, size], [1, 2]))
                self.a = tf.Variable(tf.random.stateless_normal([size, rank], [3, 4]))
                self.b = tf.Variable(tf.random.stateless_normal([rank, size], [5, 6]))

            {decorator}
            def weight(self):
                return self.w + 8 / math.sqrt(self.rank) * self.a @ self.b

            def plain(self, x: Float32[B, N]):
                return x / float(len(x)) @ self.weight{call}

            fast = mf.model(plain)
        """,
    )
    adapter, x = module.Adapter(200, 2), tf.ones([1, 200])
    np.testing.assert_allclose(adapter.fast(x), adapter.plain(x), atol=1e-2)
    assert "distributed" in harness.body_of(adapter.fast)


def test_numpy_constants(tmp_path):
    function = written(
        tmp_path, "return a @ C @ v, tf.linalg.trace(C @ b)", "N = 99\nC = np.tri(N)"
    )
    model, tensors = mf.model(function), arguments(99)
    harness.assert_close(model(*tensors), function(*tensors))
    assert "Rewritten" in model.source


def test_groups_that_are_planned_alike_keep_their_own_operands(tmp_path):
    body = """
        w = tf.concat([v, v], 0)
        first, second = tf.sin(a @ b / len(v) @ v), tf.sin(b @ a / len(w) @ v)
        return first, second, tf.sin(a @ a / len(w) @ first), tf.sin(b @ b / len(v) @ second)
        """
    assert checked(tmp_path, body).count("_cheapest(") == 4


def test_a_sum_of_two_thousand_terms(tmp_path):
    terms = " + ".join(f"{i} * (a @ b @ v)" if i % 500 == 0 else f"{i} * v" for i in range(2000))
    model = mf.model(written(tmp_path, f"return {terms}"))
    a, b, v = arguments()
    expected = 3000 * (a @ b @ v) + (sum(range(2000)) - 3000) * v
    harness.assert_close([next(harness.variants(model))(a, b, v)], [expected])
    assert "tf.matmul(a, b)" not in model.source


def test_a_long_sum_that_is_factored_in_parts_stays_printable(tmp_path):
    terms = " + ".join(f"a @ tf.sin(v + {i})" for i in range(100))
    assert checked(tmp_path, f"return {terms}").count("tf.matmul") < 20


def test_a_choice_beside_code_that_needs_autograph(tmp_path):
    body = """
        box = {"x": v}
        if v[0, 0] > 9:
            box["x"] = -v
        return tf.reduce_mean(b @ a @ v)
        """
    model = mf.model(written(tmp_path, body))
    a, b, v = arguments()
    assert model.graph.needs_autograph
    assert "_cheapest(" in model.source
    harness.assert_close([model(a, b, v)], [tf.reduce_mean(b @ a @ v)])


def test_a_plan_in_a_loop_that_autograph_converts(tmp_path):
    body = """
        box = {"x": v}
        for _ in tf.range(2):
            if v[0, 0] > -9:
                s = tf.exp(v)
                t = a @ b
                box["x"] = t @ s + t @ (t @ s) / tf.reduce_mean(t)
        return box["x"]
        """
    function = written(tmp_path, body)
    model = mf.model(function)
    assert model.graph.needs_autograph
    assert "def as_written" in model.source
    harness.assert_close([model(*arguments())], [function(*arguments())])
