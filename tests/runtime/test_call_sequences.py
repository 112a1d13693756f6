"""A call gives what eager code gives, whatever calls came before and whatever it rebinds."""

import collections
import contextlib
import types
from unittest import mock

import keras
import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32
from tests.runtime import saved
from tests.runtime.saved import values

folder = saved.folder
N = mf.Dim("N")
X = tf.constant([1.0, -2.0])


def noisy(x: Float32[N]):
    return tf.nn.dropout(x, 0.5) + tf.random.normal([])


def noisy_in_a_loop(x: Float32[N]):
    for _ in tf.range(2):
        x += tf.random.uniform([], seed=3)
    return x


@pytest.mark.parametrize("function", [noisy, noisy_in_a_loop])
@pytest.mark.parametrize("jit", [False, "auto"])
def test_seeded_draws_are_those_of_tf_function(function, jit):
    def draws(traced):
        found = []
        for size in (None, 8, 8, None, 8, 9, 9, 8, 10, *[8] * 8, None, 8, 9):
            if size is None:
                tf.random.set_seed(1)
            # An idle tape takes a call off the fast path.
            with tf.GradientTape() if len(found) % 3 == 2 else contextlib.nullcontext():
                found.append(values(traced(tf.ones([size or 8]))))
        return found

    try:
        ours = draws(mf.model(function, jit=jit))
        assert ours[0] != ours[1]
        assert ours == draws(tf.function(function))
    finally:
        tf.random.set_seed(None)


def test_each_variable_argument_gets_its_own_optimizer_slots():
    def steps(decorate):
        weights = [tf.Variable([1.0]) for _ in range(3)]
        optimizer = keras.optimizers.SGD(0.1, momentum=0.9)
        optimizer.build(weights)

        @decorate
        def step(w: Float32[N]):
            optimizer.apply_gradients([(w * 1.0, w)])

        for index in (0, 0, 1, 0, 2, 1):
            step(weights[index])
        return [values(w)[0] for w in weights]

    assert steps(mf.model) == pytest.approx(steps(lambda function: function))


class Attributes(dict):
    def __init__(self, **items):
        super().__init__(**items)
        self.__dict__ = self


class KeysAsAttributes(dict):
    __getattr__ = dict.__getitem__


class Scaled(dict):
    def __init__(self, scale):
        super().__init__(x=X)
        self.scale = scale


class Table(collections.UserDict):
    def first(self):
        return self["k"]


class Frozen(collections.abc.Mapping):
    def __init__(self, items):
        self._items = dict(items)

    def __getitem__(self, key):
        return self._items[key]

    def __iter__(self):
        return iter(self._items)

    def __len__(self):
        return len(self._items)

    def first(self):
        return self["k"]


class Dial:
    def __tf_tracing_type__(self, context):
        from tensorflow.core.function import trace_type

        return trace_type.from_value(self.k)


def updated(thing, change):
    return lambda k: (change(thing, k), thing)[1]


ARGUMENTS = {
    "factory": (lambda k: collections.defaultdict(lambda: k), lambda a: a["missing"]),
    "attribute": (Scaled, lambda a: a.scale),
    "tensor attribute": (lambda k: Scaled(tf.constant(k)), lambda a: a.scale),
    "own __dict__": (lambda k: Attributes(k=tf.constant(k)), lambda a: a.k),
    "__getattr__": (lambda k: KeysAsAttributes(k=tf.constant(k)), lambda a: a.k),
    "UserDict": (lambda k: Table(k=tf.constant(k)), lambda a: a.first()),
    "Mapping": (lambda k: Frozen({"k": tf.constant(k)}), lambda a: a.first()),
    "ChainMap": (lambda k: collections.ChainMap({}, {"k": k}), lambda a: a.parents["k"]),
    "proxy": (lambda k: types.MappingProxyType({"k": tf.constant(k)}), lambda a: a["k"]),
    "equal keys": (lambda k: {1.0 if k == 1 else True: 0}, lambda a: 1.0 + (bool in map(type, a))),
    "equal members": (lambda k: {1.0 if k == 1 else True}, lambda a: 1.0 + (bool in map(type, a))),
    "deque": (updated(collections.deque(), collections.deque.append), lambda a: a[-1]),
    "tracing type": (updated(Dial(), lambda dial, k: setattr(dial, "k", k)), lambda a: a.k),
}


@pytest.mark.parametrize(("make", "read"), ARGUMENTS.values(), ids=ARGUMENTS)
def test_no_trace_serves_an_argument_that_differs(make, read):
    @mf.model
    def scaled(x: Float32[N], argument):
        return x * read(argument)

    assert [values(scaled(X, make(k)))[0] for k in (1.0, 2.0, 1.0)] == [1, 2, 1]


def test_mappings_that_differ_only_in_their_tensors_share_a_trace(capsys):
    @mf.model
    def first(table: collections.abc.Mapping[str, Float32[()]]):
        print("traced")
        return table["k"]

    for kind in (Table, Frozen, collections.OrderedDict):
        assert [values(first(kind({"k": tf.constant(k)}))) for k in (1.0, 2.0)] == [1, 2]
    assert capsys.readouterr().out.count("traced") == 3


REBOUND = """
    import contextlib, sys
    from unittest import mock
    import other

    ACT = tf.abs
    def helper(x):
        return tf.abs(x)

    class Thing:
        def m(self, x):
            return tf.abs(x)
    thing = Thing()

    @contextlib.contextmanager
    def swapped():
        global ACT, helper
        old, ACT, helper = (ACT, helper), tf.negative, tf.negative
        yield
        ACT, helper = old

    class Swap:
        def __enter__(self):
            thing.m = tf.negative
        def __exit__(self, *error):
            del thing.m

    @mf.model
    def f(x: Float32[N]):
        before = {callee}(x)
        with {manager}:
            inside = {callee}(x)
        return tf.stack([before, inside, {callee}(x)])
"""
OTHER = """
    import contextlib
    def act(x):
        return tf.abs(x)

    @contextlib.contextmanager
    def swapped():
        old = act
        globals()["act"] = tf.negative
        yield
        globals()["act"] = old
"""


@pytest.mark.parametrize(
    ("callee", "manager"),
    [
        ("ACT", "swapped()"),
        ("helper", "swapped()"),
        ("helper", "mock.patch('net.helper', tf.negative)"),
        ("helper", "mock.patch.multiple('net', helper=tf.negative)"),
        ("other.act", "other.swapped()"),
        ("thing.m", "Swap()"),
        ("thing.m", "mock.patch.object(Thing, 'm', lambda self, x: -x)"),
    ],
)
def test_a_callee_that_is_rebound_while_tracing(folder, callee, manager):
    folder.save(OTHER, "other")
    net = folder.load(REBOUND.format(callee=callee, manager=manager))
    assert values(net.f(X)) == [[1, 2], [-1, 2], [1, 2]]


def test_a_class_that_decides_its_own_attributes():
    class Redirected:
        def m(self, x):
            return x

        def __getattribute__(self, name):
            return tf.negative if name == "m" else object.__getattribute__(self, name)

        @mf.model
        def run(self, x: Float32[N]):
            return self.m(x)

    assert values(Redirected().run(X)) == [-1, 2]


def test_a_method_patched_between_traces():
    class Thing:
        def m(self, x):
            return x

    @mf.model
    def f(x: Float32[N], again: bool):
        return Thing().m(x)

    assert values(f(X, False)) == [1, -2]
    with mock.patch.object(Thing, "m", lambda self, x: -x):
        assert values(f(X, True)) == [-1, 2]
