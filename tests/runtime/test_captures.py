"""What a model reads from outside: globals, closures, instances and their classes."""

import gc
import re
import weakref

import pytest
import tensorflow as tf

import mathflow as mf
from tests.runtime import saved
from tests.runtime.saved import values

folder = saved.folder


def retraced(model):
    """Call a model in a trace of its own."""
    return values(tf.function(lambda: model(tf.ones([1])), autograph=False)())


def test_captured_objects_are_read_and_never_copied(folder):
    net = folder.load("""
        class Uncopyable:
            def __init__(self):
                self.w = tf.Variable([2.0])
            def __reduce__(self):
                raise AssertionError("copied")
        holder, bias, seen = Uncopyable(), tf.Variable([1.0]), []

        @mf.model
        def f(x: Float32[1], extra=holder):
            seen.append((holder, extra))
            bias.assign_add([1.0])
            return x * holder.w + bias
    """)
    assert values(net.f([1.0])) == [4.0]
    net.holder.w.assign([10.0])
    assert values(net.f([1.0])) == [13.0]
    assert values(net.bias) == [3.0]
    assert net.seen == [(net.holder, net.holder)]
    top = net.f.source.partition("def ")[0]
    assert "holder" in top and "bias" in top


def test_outside_state_changes_at_trace_time(folder):
    net = folder.load("""
        traces, log, table = 0, [], {}

        def make():
            count = 0
            @mf.model
            def f(x: Float32[1]):
                global traces
                nonlocal count
                traces += 1
                count += 2
                log.append(traces)
                table[count] = len(log)
                return x * traces + count
            return f, lambda: count
    """)
    f, count = net.make()
    f.check()
    assert (net.traces, count(), net.log) == (0, 0, [])
    assert values(f([1.0])) == values(f([1.0])) == [3.0]
    assert (net.traces, count(), net.log) == (1, 2, [1])
    assert retraced(f) == [6.0]
    assert (net.traces, count(), net.log, net.table) == (2, 4, [1, 2], {2: 1, 4: 2})


def test_a_list_that_is_not_empty_is_changed_in_place(folder):
    net = folder.load("""
        log, nested = [0], [[1], [2]]
        @mf.model
        def f(x: Float32[1]):
            log.append(1), nested[0].append(2)
            return x * len(log)
    """)
    assert (retraced(net.f), retraced(net.f)) == ([2.0], [3.0])
    assert (net.log, net.nested) == ([0, 1, 1], [[1, 2, 2], [2]])


@pytest.mark.parametrize(
    ("setup", "count", "change"),
    [
        ("K = 2", "K", "K = 3"),
        ("K = [2]", "K[0]", "K[0] = 3"),
        ("K = {'a': (1, [2])}", "K['a'][1][0]", "K['a'][1][0] = 3"),
        ("K = [1, 1]", "len(K)", "K.append(K)"),
        ("K = np.int64(2)", "K", "K = np.int64(3)"),
        ("K = np.zeros(2)", "K.shape[0]", "K = np.zeros(3)"),
        ("K = tf.zeros(2)", "len(K)", "K = tf.zeros(3)"),
        ("class K: n = 2", "K.n", "K.n = 3"),
        ("class C: n = 2\nK = C()", "K.n", "K.n = 3"),
        ("class C: n = 2\nclass E(C): pass\nK = E()", "K.n", "E.n = 3"),
        ("class C: __slots__ = ['n']\nK = C(); K.n = 2", "K.n", "K.n = 3"),
        ("class C(NamedTuple): n: int\nK = C(2)", "K.n", "K = C(3)"),
        ("@dataclasses.dataclass\nclass C: n: int = 2\nK = C()", "K.n", "K.n = 3"),
        ("import types; K = types.SimpleNamespace(n=2)", "K.n", "K.n = 3"),
        ("class C(dict): __getattr__ = dict.get\nK = C(n=2)", "K.n", "K['n'] = 3"),
        ("class C:\n m = 1\n n = property(lambda s: s.m + 1)\nK = C()", "K.n", "K.m = 2"),
        ("class C:\n def n(s): return 2\nK = C()", "K.n()", "K.n = lambda: 3"),
        ("def k(): return 2", "k()", "k = lambda: 3"),
        ("def k(): return 2\ndef j(): return 3", "k()", "k.__code__ = j.__code__"),
        ("def k(n=2): return n", "k()", "k.__defaults__ = (3,)"),
        ("def k(): return k.n\nk.n = 2", "k()", "k.n = 3"),
        ("K = [2]; k = functools.partial(sum, K)", "k()", "K[0] = 3"),
        ("import sys; me = sys.modules[__name__]; K = 2", "me.K", "K = 3"),
        ("", "min(2, 3)", "min = max"),
        ("import enum; E = enum.IntEnum('E', 'a b c'); K = E.b", "K.value", "K = E.c"),
    ],
)
def test_a_change_is_noticed_at_the_next_trace(folder, setup, count, change):
    body = f"return x * float({count}) + tf.reduce_sum(tf.ones([{count}]))"
    net = folder.load(f"{setup}\n@mf.model\ndef f(x: Float32[1]):\n    {body}")
    assert retraced(net.f) == [4.0]
    exec(change, vars(net))
    assert retraced(net.f) == [6.0]


def test_a_change_that_breaks_the_proof_is_an_error_until_it_is_mended(folder):
    net = folder.load("w = tf.ones([1, 2])\n@mf.model\ndef f(x: Float32[1]):\n return x[None] @ w")
    assert retraced(net.f) == [[1.0, 1.0]]
    net.w = tf.ones([2, 2])
    with pytest.raises(mf.ShapeError, match="inner sizes"):
        retraced(net.f)
    net.w = tf.ones([1, 3])
    assert net.f.signature.endswith("-> Float32[1, 3]")


def test_a_name_may_be_defined_after_the_model(folder):
    net = folder.load("@mf.model\ndef f(x: Float32[1]):\n    return x * later")
    with pytest.raises((NameError, mf.MathflowError), match="later"):
        net.f([1.0])
    net.later = 2.0
    assert values(net.f([1.0])) == [2.0]


def test_expanding_runs_none_of_the_users_code(folder):
    net = folder.load("""
        ran = []
        class Watched:
            @property
            def scale(self):
                ran.append("scale")
                return 2.0
            def __getattr__(self, name):
                ran.append(name)
                raise AttributeError(name)
            def __eq__(self, other):
                ran.append("==")
            def __call__(self, x):
                return x
        watched = Watched()
        @mf.model
        def f(x: Float32[1]):
            return watched(x) * watched.scale
    """)
    net.f.check(), net.f.check()
    assert net.ran == []
    assert values(net.f([1.0])) == [2.0]


NET = """
    def double(x):
        return x * 2

    def widen(x):
        return tf.concat([x, x], 0)

    class Part:
        def __init__(self, act):
            self.act = act

    class Net:
        def __init__(self, w, first=double, second=None):
            self.w, self.finish = tf.Variable(w), self.same
            self.a = Part(first)
            self.b = Part(second) if second else self.a
        def same(self, x):
            return x
        @mf.model
        def run(self, x: Float32[1]):
            return self.finish(self.b.act(self.a.act(x * self.w)))
"""


def test_instances_share_an_expansion_but_not_their_variables(folder):
    net = folder.load(NET)
    one, other = net.Net([1.0]), net.Net([5.0])
    assert (values(one.run([1.0])), values(other.run([1.0]))) == ([4.0], [20.0])
    assert one.run.graph is other.run.graph


def test_instances_differ_where_they_must(folder):
    net = folder.load(NET)
    assert values(net.Net([1.0]).run([1.0])) == [4.0]
    assert values(net.Net([1.0, 2.0]).run([1.0])) == [4.0, 8.0]
    assert values(net.Net([1.0], net.widen).run([1.0])) == [1.0] * 4
    # Its two parts are no longer one object.
    assert values(net.Net([1.0], net.double, net.widen).run([1.0])) == [2.0, 2.0]


def test_instances_that_differ_in_a_member_of_an_enum(folder):
    net = folder.load("""
        import enum
        Mode = enum.Enum("Mode", "KEEP WIDEN")
        class Net:
            def __init__(self, mode):
                self.mode = mode
            @mf.model
            def run(self, x: Float32[1]):
                return x if self.mode is Mode.KEEP else tf.concat([x, x], 0)
    """)
    results = [net.Net(mode).run.signature.partition("-> ")[2] for mode in net.Mode]
    assert results == ["Float32[1]", "Float32[2]"]


def test_a_model_does_not_keep_its_instance_alive(folder):
    instance = folder.load(NET).Net([1.0])
    instance.run([1.0])
    alive, weights = weakref.ref(instance), weakref.ref(instance.w)
    del instance
    for _ in range(2):
        gc.collect()
    assert alive() is None and weights() is None


def test_an_instance_that_is_patched(folder):
    net = folder.load(NET)
    instance = net.Net([1.0])
    assert retraced(instance.run) == [4.0]
    instance.a.act = net.widen
    assert retraced(instance.run) == [1.0] * 4
    instance.finish = lambda x: -x
    assert retraced(instance.run) == [-1.0] * 4


def test_keras_layers_in_tracked_containers(folder):
    net = folder.load("""
        import keras
        class Net(keras.Model):
            def __init__(self, width):
                super().__init__()
                self.blocks = [keras.layers.Dense(4), keras.Sequential([keras.layers.Dense(3)])]
                self.heads = {"out": keras.layers.Dense(width)}
                self.pair = (keras.layers.ReLU(), 2.0)
            @mf.model
            def call(self, x: Float32[B, 2]):
                for block in self.blocks:
                    x = block(x)
                return self.pair[0](self.heads["out"](x)) * self.pair[1]

        class Module(tf.Module):
            def __init__(self):
                self.ws = {"a": [tf.Variable(tf.ones([2, 3]))], "b": (tf.ones([3, 1]),)}
                start = keras.Input([1])
                self.functional = keras.Model(start, keras.layers.Dense(7)(start))
            @mf.model
            def __call__(self, x: Float32[B, 2]):
                return self.functional(x @ self.ws["a"][0] @ self.ws["b"][0])
    """)
    for width in (5, 6):
        instance = net.Net(width)
        assert instance(tf.ones([1, 2])).shape == (1, width)
        assert instance.call.signature.startswith(f"(x: Float32[B, 2]) -> Float32[B, {width}]")
    module = net.Module()
    assert module(tf.ones([1, 2])).shape == (1, 7)
    assert module.__call__.signature.startswith("(x: Float32[B, 2]) -> Float32[B, 7]")


FIELDS = """
    class Net:
        w: Float32[I, O]
        def __init__(self, i, o):
            self.w = tf.Variable(tf.ones([i, o]))
"""
PARAMETERS = """
    class Net:
        def __init__(self, i: Annotated[int, I], o: Annotated[int, O]):
            self.w = tf.Variable(tf.ones([i, o]))
"""
METHODS = """
        @mf.model
        def good(self, x: Float32[B, I]) -> Float32[B, O]:
            return x @ self.w
        @mf.model
        def bad(self, x: Float32[B, O]):
            return x @ self.w
"""


@pytest.mark.parametrize("declaration", [FIELDS, PARAMETERS], ids=["fields", "parameters"])
def test_declared_sizes_get_the_verdict_of_the_class(folder, declaration):
    net = folder.load(declaration + METHODS)
    # A square matrix would let the mistake run.
    square, wide = net.Net(2, 2), net.Net(2, 3)
    with pytest.raises(mf.ShapeError) as raised:
        square.bad(tf.ones([1, 2]))
    assert str(raised.value) == folder.complaints()
    with pytest.raises(mf.ShapeError, match=re.escape(raised.value.diagnostics[0].message)):
        net.Net.bad.check()
    assert wide.good.signature == folder.check().models["Net.good"].signature
    assert values(square.good(tf.ones([1, 2]))) == [[2.0] * 2]
    assert values(wide.good(tf.ones([1, 2]))) == [[2.0] * 3]
    with pytest.raises(mf.ShapeError):
        wide.good(tf.ones([1, 3]))


def test_an_instance_is_held_to_its_fields(folder):
    instance = folder.load(FIELDS + METHODS).Net(2, 3)
    instance.w = tf.ones([2])
    with pytest.raises(mf.ShapeError, match=r"self\.w"):
        instance.good(tf.ones([1, 2]))


@pytest.mark.parametrize(
    "head",
    [
        "class Net(NamedTuple):",
        "@dataclasses.dataclass(frozen=True)\nclass Net:",
        "@dataclasses.dataclass(slots=True)\nclass Net:",
    ],
)
def test_methods_of_records(folder, head):
    method = "@mf.model\n def run(self, x: Float32[B, I]) -> Float32[B, O]: return x @ self.w"
    net = folder.load(f"{head}\n w: Float32[I, O]\n {method}")
    for number in (1.0, 2.0):
        assert values(net.Net(tf.fill([1, 2], number)).run([[1.0]])) == [[number] * 2]
    assert net.Net(tf.ones([1, 2])).run.signature.endswith("-> Float32[B, O]")
