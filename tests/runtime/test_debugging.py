"""Errors lead to the user's own line, and not through ours."""

import sys
import traceback
import warnings
from pathlib import Path

import pytest
import tensorflow as tf

import mathflow as mf
from tests.runtime import saved
from tests.runtime.saved import values

folder = saved.folder
# The checker does not follow this, so the function goes through AutoGraph.
OPAQUE = "y = __import__('copy').copy(1)"
OURS = str(Path(mf.__file__).parent)


def frames(error):
    return traceback.extract_tb(error.__traceback__)


def lines_in(path, error):
    return [frame.lineno for frame in frames(error) if frame.filename == str(path)]


def assert_few_of_our_frames(error):
    assert sum(frame.filename.startswith(OURS) for frame in frames(error)) <= 2
    assert error.__cause__ is None and (error.__suppress_context__ or not error.__context__)


MISTAKE = """
    def project(x):
        return x @ tf.ones([3, 4])

    @mf.model
    def f(x: Float32[B, 2]):
        return project(x)
"""


@pytest.mark.parametrize(
    "use",
    [
        lambda f: f(tf.ones([1, 2])),
        lambda f: f.check(),
        lambda f: f.source,
        lambda f: f.get_concrete_function(),
    ],
    ids=["call", "check", "source", "export"],
)
def test_a_first_use_says_what_the_command_says(folder, use):
    net = folder.load(MISTAKE)
    for _ in range(2):
        with pytest.raises(mf.ShapeError) as raised:
            use(net.f)
        assert str(raised.value) == folder.complaints()
        assert list(raised.value.diagnostics) == folder.check().diagnostics
        assert_few_of_our_frames(raised.value)


def test_a_wrong_argument_shows_few_of_our_frames(folder):
    net = folder.load("class Net:\n @mf.model\n def f(self, x: Float32[B, 2]):\n  return x")
    with pytest.raises(mf.ShapeError) as raised:
        net.Net().f(tf.ones([3]))
    assert_few_of_our_frames(raised.value)


def test_a_shape_error_keeps_its_type_and_words_inside_autograph(folder):
    net = folder.load(MISTAKE + "\n    outer = tf.function(lambda x: f(x))")
    with pytest.raises(mf.ShapeError, match="inner sizes 2 and 3") as raised:
        net.outer(tf.ones([1, 2]))
    assert list(raised.value.diagnostics) == folder.check().diagnostics


def test_unsupported_python_is_a_source_error(folder):
    net = folder.load("@mf.model\nasync def f(x: Float32[B]):\n    return x")
    with pytest.raises(mf.SourceError) as raised:
        net.f([1.0])
    assert str(raised.value) == folder.complaints()


def test_a_warning_points_at_its_line_and_blocks_nothing(folder):
    net = folder.load("@mf.model\ndef f(x: Float32[B, 1]):\n    return tf.nn.softmax(x)")
    with warnings.catch_warnings(record=True, action="always") as caught:
        assert values(net.f([[3.0]])) == values(net.f([[4.0]])) == [[1.0]]
    ours = [(w.filename, w.lineno) for w in caught if "tensor-suspicious" in str(w.message)]
    assert ours == [(str(folder.path()), folder.line_of("softmax"))]


@pytest.mark.parametrize("autograph", [False, True], ids=["plain", "autograph"])
def test_an_error_while_tracing_points_at_each_users_line(folder, autograph):
    folder.save("TABLE = {}\ndef look_up(x, key):\n    return x * TABLE[key]", "helpers")
    opaque = OPAQUE if autograph else "pass"
    net = folder.load(f"""
        from helpers import look_up
        @mf.model
        def f(x: Float32[B], key: str):
            {opaque}
            y = x + 1
            return look_up(y, key)
    """)
    assert net.f.graph.needs_autograph == autograph
    with pytest.raises(KeyError, match="missing") as raised:
        net.f([1.0], "missing")
    assert lines_in(folder.path(), raised.value) == [folder.line_of("look_up(y")]
    helpers = folder.path("helpers")
    assert lines_in(helpers, raised.value) == [folder.line_of("TABLE[", "helpers")]
    assert "<mathflow" not in "".join(traceback.format_exception(raised.value))
    assert_few_of_our_frames(raised.value)


def test_tensorflows_errors_while_tracing_keep_their_types(folder):
    net = folder.load("""
        @mf.model
        def f(x: Float32[2, 3]):
            return x @ x  # type: ignore[tensor-shape]
    """)
    with pytest.raises(ValueError, match="Dimensions must be equal") as raised:
        net.f(tf.ones([2, 3]))
    assert type(raised.value) is ValueError
    assert lines_in(folder.path(), raised.value) == [folder.line_of("x @ x")]


@pytest.mark.parametrize("first", ["pass", OPAQUE], ids=["plain", "autograph"])
def test_an_error_when_the_graph_runs_names_the_users_line(folder, first):
    net = folder.load(f"""
        @mf.model
        def f(x: Float32[N], index: Int32[B]):
            {first}
            picked = tf.gather(x, index)
            return picked + 1
    """)
    assert values(net.f([1.0], [0])) == [2.0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="is not in") as raised:
        net.f([1.0], [5])
    assert f'"{folder.path()}", line {folder.line_of("tf.gather")}' in str(raised.value)


def test_a_loop_inside_a_branch_that_autograph_converts(folder):
    net = folder.load("""
        @mf.model
        def f(x: Float32[N], state: dict):
            state["y"] = x
            if x[0] > 0:
                step = x * 2
                for _ in tf.range(3):
                    x = x + step
                state["y"] = x
            return state["y"]
    """)
    assert net.f.graph.needs_autograph
    assert (values(net.f([1.0], {})), values(net.f([-1.0], {}))) == ([7.0], [-1.0])


def test_a_loop_after_a_return_that_autograph_converts(folder):
    net = folder.load("""
        @mf.model
        def f(x: Float32[N], quick: bool):
            if quick or x[0] < 0:
                return x
            for item in x:
                x = x + item
            return x
    """)
    assert (values(net.f([1.0, 2.0], False)), values(net.f([1.0], True))) == ([4.0, 5.0], [1.0])


def test_running_eagerly_shows_values_and_lines(folder):
    net = folder.load("""
        seen = []
        @mf.model
        def f(x: Float32[N], index: Int32[B]):
            seen.append(x + 1)
            return tf.gather(x, index)
    """)
    tf.config.run_functions_eagerly(True)
    try:
        with pytest.raises(tf.errors.InvalidArgumentError) as raised:
            net.f([1.0], [5])
    finally:
        tf.config.run_functions_eagerly(False)
    assert [values(tensor) for tensor in net.seen] == [[2.0]]
    assert lines_in(folder.path(), raised.value) == [folder.line_of("tf.gather")]


@pytest.fixture
def eagerly():
    tf.config.run_functions_eagerly(True)
    yield
    tf.config.run_functions_eagerly(False)


@pytest.mark.parametrize("scale", ["2.0", "[[2]] @ tf.ones([1, 1])"], ids=["as written", "literal"])
def test_running_eagerly_keeps_every_local_and_its_value(folder, eagerly, monkeypatch, scale):
    net = folder.load(f"""
        def helper(y):
            unused = y + 1
            breakpoint()
            return y
        @mf.model
        def f(x: Float32[1, 1], w: Float32[1, 1]) -> Float32[1, 1]:
            product = w @ w
            smallest = tf.reduce_min(x).numpy()
            breakpoint()
            return helper(x @ product) * ({scale})
    """)
    stops = []
    monkeypatch.setattr(sys, "breakpointhook", lambda: stops.append({**sys._getframe(1).f_locals}))
    assert values(net.f([[3.0]], [[2.0]])) == [[24.0]]
    assert [list(stop) for stop in stops] == [["x", "w", "product", "smallest"], ["y", "unused"]]
    assert stops[0]["smallest"] == 3 and values(stops[1]["unused"]) == [[13.0]]
    with pytest.raises(mf.ShapeError):
        net.f([3.0], [[2.0]])
    tf.config.run_functions_eagerly(False)
    with pytest.raises(mf.SourceError, match="numpy"):
        net.f([[3.0]], [[2.0]])


def test_running_eagerly_runs_tensor_loops_as_python(folder, eagerly):
    net = folder.load("""
        seen = []
        @mf.model(jit=True)
        def f(x: Float32[N]):
            for item in x:
                if item > 0:
                    seen.append(item.numpy())
            return x
    """)
    net.f([1.0, -1.0, 2.0])
    assert net.seen == [1, 2]


@pytest.mark.parametrize("test", ["tf.executing_eagerly()", "not tf.inside_function()"])
def test_code_for_eager_runs_only_does_not_stop_a_trace(folder, test):
    net = folder.load(f"""
        @mf.model
        def f(x: Float32[N]):
            if {test}:
                print(x.numpy())
            return x + 1
    """)
    assert values(net.f([1.0])) == [2] and not folder.complaints()


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ('f"negative in layer {twice}"', "negative in layer 6"),
        ('"layer %d" % layer', "layer 3"),
        ("smallest", r"\[-2\]"),
        ('f"{x.numpy()}"', "needs values"),
    ],
)
def test_an_assertion_keeps_its_message(folder, message, shown):
    net = folder.load(f"""
        @mf.model
        def f(x: Float32[N], layer: int):
            twice, smallest = 2 * layer, tf.reduce_min(x)
            assert len(x) > 0, [][0]
            assert tf.reduce_all(x > 0), {message}
            return x
    """)
    assert values(net.f([1.0], 3)) == [1]
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"assertion failed: .*{shown}"):
        net.f([-2.0], 3)
