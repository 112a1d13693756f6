"""A body gives under `@mf.model` what it gives when run eagerly, and loses no shape."""

import textwrap

import numpy as np
import pytest
import tensorflow as tf

from tests.checking import check, load

HELPERS = """
def scaled(x, *factors, shift=0.0, **unused):
    for factor in factors:
        x = x * factor
    return x + shift

def clipped(x):
    if tf.reduce_max(x) > 2:
        return x / 2
    return x

def advance(total, row):
    return total * [1, 2, 3] + row

class Pair(NamedTuple):
    low: Float32
    high: Float32
"""
# Those that become `tf.cond` and `tf.while_loop` with no help from AutoGraph.
EXPLICIT = {
    "branch": """
        y = 0.0
        if s > 1:
            x, y = x * 2, s
        elif s < -1:
            x = -x
        return x + y
    """,
    "early return": """
        if s > 1:
            return x * 2
        x = x + 1
        if s > 0 and tf.reduce_sum(x) > 3:
            if len(x) > 100:
                return x
            x = x * 3
        return -x
    """,
    "a lambda that is not kept": """
        x = tf.cond(s > 1, lambda: x * 2, lambda: x)
        if s > 0:
            x = -x
        return x
    """,
    "a guarded power": """
        n = tf.cast(s, tf.int32)
        return x if n >= 0 and 2**n > 1 else -x
    """,
    "expressions": "return (x if s > 0 or not s > -1 else -x) + clipped(x)",
    "while with jumps": """
        n = 0
        while tf.less(n, 10):
            n += 1
            if s * 2 > 3:
                s -= 1
                continue
            x = x * 1.5
            if tf.reduce_sum(x) > 9:
                break
        return x, n
    """,
    "for over rows": """
        total = tf.zeros([3])
        for row in x:
            if row[0] > 0.5:
                continue
            total = advance(total, row)
        return total
    """,
    "for over a range": """
        out = tf.TensorArray(tf.float32, size=len(x))
        for i in tf.range(len(x)):
            out = out.write(i, x[i] * tf.cast(i, tf.float32))
        for j in tf.range(6, 0, -2):
            s += tf.cast(j, tf.float32)
        return out.stack(), s
    """,
    "continue in a Python loop": """
        for step in [1.0, 2.0, 3.0]:
            if s > step:
                continue
            x = x + step
        return x
    """,
    "functional": """
        a = tf.scan(advance, x)
        b = tf.map_fn(lambda row: tf.reduce_sum(row) * s, x)
        _, c = tf.while_loop(lambda i, v: i < 3, lambda i, v: (i + 1, v * s), [0, x])
        d = tf.switch_case(tf.cast(s > 0, tf.int32), [lambda: x, lambda: 2 * x])
        return a, b, c, d, tf.foldl(advance, x), tf.cond(s > 0, lambda: 1.0, lambda: s)
    """,
    "plain Python": """
        b, d = x.shape
        parts = {name: x * k for k, name in enumerate("ab", start=1)}
        first, *rest = tf.unstack(x, axis=1)
        pair = Pair(*[tf.reduce_sum(v) for v in (first, rest[-1])])
        def twice(f, v):
            return f(f(v))
        count = 0
        def counted(v):
            nonlocal count
            count += 1
            return v + count
        with tf.name_scope("block"):
            y = twice(counted, scaled(parts["b"], 2, 3, shift=math.sqrt(d), other=None))
        assert d == 3 and b >= 0, "three columns"
        return tf.reshape(y, x.shape[:1] + [d, 1]), pair.high - pair.low, {"n": count}["n"] * s
    """,
    "tape": """
        with tf.GradientTape() as tape:
            tape.watch(x)
            h = x * s
            loss = tf.reduce_sum(h * h)
        return tape.gradient(loss, [x, h])
    """,
}
FOR_AUTOGRAPH = {
    "item assigned in a branch": """
        kept = {"x": x}
        if s > 0:
            kept["x"] = x * 2
        return kept["x"]
    """,
    "closure over a variable of a loop": """
        def current():
            return x * 2
        for _ in tf.range(2):
            x = current()
        return x
    """,
    "closure in a list": """
        steps = [lambda: x * 2]
        for _ in tf.range(2):
            x = steps[0]()
        return x
    """,
    "closure from an earlier iteration": """
        current = None
        for _ in range(2):
            if s > -9:
                x = x * 2
                x = current() if current else x
            def current():
                return x + 1
        return x
    """,
}
# `tf.function` refuses these.
BEYOND_AUTOGRAPH = {
    "growing": """
        seen = tf.zeros([0, 3])
        for row in x:
            seen = tf.concat([seen, row[None] * s], 0)
        double = lambda i, v: (i + 1, tf.concat([v, v], 0))
        _, twice = tf.while_loop(lambda i, v: i < 2, double, (0, x))
        return seen, twice
    """,
    "tensor ends a Python loop": """
        total = 0
        for _ in range(5):
            total += s
            if total > 2:
                break
        while True:
            x = x * 2
            if tf.reduce_sum(x) > 20:
                break
        return x, total
    """,
    "first set in a loop": """
        while True:
            y = x * s
            x = x + 1
            if tf.reduce_sum(x) > 20:
                break
        return y
    """,
    "return in a loop": """
        for row in x:
            if row[0] > 0.5:
                return row * s, 1
        for i in range(3):
            for row in x:
                if row[1] > 0.5:
                    return row, i
        while True:
            x = x * 2
            if tf.reduce_sum(x) > 20:
                return x[0], 7
    """,
    "builtins on tensors": "return x * float(int(s)) + max(s, -s)",
    "unpacking a tensor": """
        b, d = tf.shape(x)
        assert s > -10
        return tf.reshape(x, [d, b])
    """,
}
BODIES = EXPLICIT | FOR_AUTOGRAPH | BEYOND_AUTOGRAPH


def program_with(name):
    body = textwrap.indent(textwrap.dedent(BODIES[name]), "    ")
    return f"{HELPERS}\ndef plain(x: Float32[B, 3], s: Float32[()]):\n{body}\nf = mf.model(plain)\n"


def values_and_gradient(function, x, s):
    with tf.GradientTape() as tape:
        tape.watch(x)
        results = [tf.convert_to_tensor(r) for r in tf.nest.flatten(function(x, s))]
        total = sum(tf.reduce_sum(r) for r in results if r.dtype.is_floating)
    gradient = tape.gradient(total, x, unconnected_gradients="zero")
    return [*results, tf.convert_to_tensor(gradient)]


@pytest.mark.parametrize("name", BODIES)
def test_same_values_and_gradients(tmp_path, name):
    text = program_with(name)
    assert list(check(tmp_path, text).models) == ["plain"]
    program = load(tmp_path, text, "behaviour_" + name.replace(" ", "_"))
    assert name not in EXPLICIT or not program.f.graph.needs_autograph
    random = np.random.default_rng(0)
    for rows, s in [(2, 2.5), (4, 0.5), (3, -1.5)]:
        x, s = tf.constant(random.random((rows, 3)), tf.float32), tf.constant(s)
        expected = values_and_gradient(program.plain, x, s)
        for got, want in zip(values_and_gradient(program.f, x, s), expected, strict=True):
            np.testing.assert_allclose(got, want, rtol=1e-5)


def test_a_size_that_python_uses_stays_a_number(tmp_path):
    program = load(
        tmp_path,
        """
        @mf.model
        def f(x: Float32[B]):
            return x * (len(x) > 1), len(x) / 2, len(x)

        @mf.model
        def doubled(x: Float32[B], wanted: bool) -> Float32[B]:
            return 2 * x if wanted else x

        @mf.model
        def g(x: Float32[B]):
            return doubled(x, x[0] > 0)
    """,
    )
    for rows in (2, 3, 4):
        results = program.f(tf.ones([rows]))
        assert [result.dtype.name for result in results] == ["float32", "float32", "int32"]
    assert program.f.signature.endswith("Int32[()]]")
    assert [program.g([value]).numpy().tolist() for value in (1, -1)] == [[2], [-1]]


@pytest.mark.parametrize(
    "result",
    [
        "n * n",
        "x[0] / (n * 2**20)",
        "x[0] / (n + 2**31)",
        "x[0] / (n * k)",
        "tf.cast(n * k, float)",
    ],
)
def test_arithmetic_on_a_size_does_not_wrap(tmp_path, result):
    program = load(
        tmp_path,
        f"""
        def plain(x: Float32[B], k: int = 100_000):
            n = len(x)
            return {result}
        """,
    )
    model = program.mf.model(program.plain)
    for x in (tf.ones([2]), tf.ones([3]), tf.ones([70_000])):
        np.testing.assert_allclose(model(x), program.plain(x), rtol=1e-6)


def test_a_product_that_a_tensor_bounds_stays_dynamic(tmp_path):
    program = load(tmp_path, "def f(x: Float32[B, T]):\n    return x / (len(x) * x.shape[1])")
    assert program.mf.model(program.f).graph.pinned == set()


PROPERTIES = """
import collections, functools

class Counter:
    def __init__(self):
        self.count = tf.Variable(0.0)

    @property
    def next(self):
        return self.count.assign_add(1.0)

    @functools.cached_property
    def first(self):
        return self.count.assign_add(1.0)

    @property
    def both(self):
        yield self.next
        yield self.next

class Forwarding:
    @property
    def next(self):
        return self.missing

    def __getattr__(self, name):
        return getattr(one, name)

class Counting:
    def __get__(self, owner, cls):
        return self if owner is None else one.next

class Holder:
    next = Counting()

one, other, holder, forwarding = Counter(), Counter(), Holder(), Forwarding()
hidden = collections.deque([one])
"""


@pytest.mark.parametrize(
    ("body", "reads"),
    [
        ("return tf.exp(one.next) - tf.exp(one.next)", 2),
        ("return tf.exp(one.first) - tf.exp(one.first)", 1),
        ("c = one if len(x) else other; return tf.exp(c.next) - tf.exp(c.next)", 2),
        ("c = hidden[0]; unused = c.next; return x", 1),
        ("return sum(one.both)", 2),
        ("return forwarding.next", 1),
        ("unused = holder.next; return x", 1),
        ("return x[0] > 9 and one.next > 0", 0),
    ],
)
def test_a_property_runs_as_often_as_it_is_read(tmp_path, body, reads):
    program = load(tmp_path, f"{PROPERTIES}\n@mf.model\ndef f(x: Float32[B]):\n    {body}")
    program.f([1.0])
    assert program.one.count.numpy() == reads


def test_the_function_that_runs_is_the_one_that_is_held(tmp_path):
    program = load(
        tmp_path,
        """
        def times(factor):
            return lambda x: x * factor

        def negate(x):
            return -x

        TABLE = {"a": times(2), "b": times(3)}

        @dataclass
        class Options:
            act: str = "relu"

        class Scale:
            def __init__(self, factor):
                self.factor = factor

            def apply(self, x):
                return x * self.factor

        class Outer:
            def __init__(self):
                self.factor, self.apply = 5, Scale(7).apply

            @mf.model
            def __call__(self, x: Float32[()], flag: bool, key: str, options: Options):
                either = tf.nn.relu if flag else negate
                act = tf.nn.relu if options.act == "relu" else tf.abs
                return either(x), TABLE[key](x), act(x), self.apply(x)
    """,
    )
    results = program.Outer()(-1, False, "b", program.Options("abs"))
    assert [float(result) for result in results] == [1, -3, 1, -7]
