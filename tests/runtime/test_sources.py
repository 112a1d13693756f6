"""Models in source as people save and write it."""

import codecs
import re
import sys

import pytest
import tensorflow as tf

import mathflow as mf
from mathflow import Float32
from tests.runtime import saved
from tests.runtime.saved import HEADER, POSTPONED, values

folder = saved.folder
N = mf.Dim("N")

CLEAN = f"""{HEADER}

@mf.model
def good(x: Float32[B, 2]) -> Float32[B, 1]:
    # Doubled, then added up.
    y = x * 2
    return y @ [[1], [1]]


@mf.model
def bad(x: Float32[B, 2]):
    return "é", x @ [[1], [1], [1]]
"""
SAVED = {
    "clean": CLEAN.encode(),
    "CRLF": CLEAN.replace("\n", "\r\n").encode(),
    "CR": CLEAN.replace("\n", "\r").encode(),
    "BOM": codecs.BOM_UTF8 + CLEAN.encode(),
    "tabs": CLEAN.replace("    ", "\t").encode(),
    "cookie": ("# coding: latin-1\n" + CLEAN).encode("latin-1"),
    "no final newline": CLEAN.rstrip().encode(),
    "form feed": CLEAN.replace("\n\n\n", "\n\f\n\n").encode(),
    "line separator": CLEAN.replace("Doubled,", "Doubled,\u2028").encode(),
    "lone backslash": CLEAN.replace("x * 2", "x * \\\n\\\n2").encode(),
    "names": re.sub(r"\bx\b", "xᵀ", re.sub(r"\by\b", "ϕ", CLEAN)).encode(),
    "postponed": CLEAN.replace(HEADER, POSTPONED).encode(),
    "quoted": CLEAN.replace("Float32[", '"Float32[')
    .replace("2])", '2]")')
    .replace("1]:", '1]":')
    .encode(),
}


@pytest.mark.parametrize("how", SAVED)
def test_how_a_file_is_saved_changes_nothing(folder, how):
    net = folder.load(SAVED[how])
    assert values(net.good([[1.0, 2.0]])) == [[6.0]]
    assert net.good.signature.endswith(": Float32[B, 2]) -> Float32[B, 1]")
    with pytest.raises(mf.ShapeError, match="inner sizes 2 and 3") as raised:
        net.bad([[1.0, 2.0]])
    assert str(raised.value) == folder.complaints()


def test_under_indented_comments_and_strings(folder):
    net = folder.load('''
class Net:
    @mf.model
    def run(self, x: Float32[B]):
# at the margin
        text = """a
  b
        c"""
        return x + 1, tf.constant(text)
''')
    result, text = net.Net().run([1.0])
    assert (values(result), text.numpy()) == ([2.0], b"a\n  b\n        c")


def test_names_imported_only_for_type_checkers(folder):
    folder.save("Rows = Float32[B, 3]\nWIDTH = 2", "kinds")
    text = """
        if TYPE_CHECKING:
            from kinds import WIDTH, Rows
            from mathflow import Float32 as F

        @mf.model
        def f(x: Rows) -> F[B, WIDTH]:
            y: F[B, WIDTH] = x[:, 1:]
            return y
    """
    net = folder.load(text, header=POSTPONED)
    assert net.f.signature == "(x: Float32[B, 3]) -> Float32[B, 2]"
    assert values(net.f([[1.0, 2.0, 3.0]])) == [[2.0, 3.0]]
    assert "kinds" not in sys.modules


def test_a_sum_of_two_thousand_terms(folder):
    terms = " + ".join(f"{n % 3} * x" for n in range(2000))
    net = folder.load(f"@mf.model\ndef f(x: Float32[B]):\n    return {terms}")
    assert values(net.f([1.0])) == [1999.0]


def test_a_literal_of_a_hundred_thousand_numbers(folder):
    rows = [[float(row % 2)] * 100 for row in range(1000)]
    net = folder.load(f"@mf.model\ndef f(x: Float32[B, 1000]):\n    return x @ {rows}")
    assert values(net.f(tf.ones([1, 1000]))) == [[500.0] * 100]


def test_a_chain_of_three_hundred_models(folder):
    step = "@mf.model\ndef f{}(x: Float32[B]) -> Float32[B]:\n    return {} + 1\n"
    text = step.format(0, "x") + "".join(step.format(n, f"f{n - 1}(x)") for n in range(1, 300))
    assert values(folder.load(text).f299([0.0])) == [300.0]


def _halves(x):
    assert x.shape[0] % 2 == 0, "odd"
    return tf.reshape(x, [2, -1])


@mf.model
def _asserting(x: Float32[N]):
    assert x.shape[0] > 1 and len(x) < 2 * 5
    return _halves(x) * -1


def test_under_assertion_rewriting():
    assert "@pytest_ar" in _halves.__code__.co_names
    assert values(_asserting([1.0, 2.0])) == [[-1.0], [-2.0]]
    assert "-> Float32[2, N//2]" in _asserting.signature.replace(" // ", "//")
    with pytest.raises(mf.ShapeError, match="requires"):
        _asserting([1.0, 2.0, 3.0])


NEWER = {
    "alias": """
        type Rows = Float32[B, 2]
        @mf.model
        def f(x: Rows) -> Rows:
            return x
    """,
    "alias of a later name": """
        type Rows = Float32[B, WIDTH]
        WIDTH = 2
        @mf.model
        def f(x: Rows) -> Rows:
            return x
    """,
    "recursive alias": """
        type Tree = list[Tree] | int
        @mf.model
        def f(x: Float32[B, 2], unused: Tree = 0):
            return x
    """,
    "local alias": """
        @mf.model
        def f(x: Float32[B, 2]):
            type Rows = Float32[B, 2]
            y: Rows = x
            return y
    """,
    "generic functions": """
        def first[T](items: list[T]) -> T:
            return items[0]
        @mf.model
        def f[T: str, *Ts, **P](x: Float32[B, 2], tag: T = "a"):
            def same[U](y: U) -> U:
                return y
            return same(first([x]))
    """,
    "generic class": """
        class Net[T]:
            w: Float32[2, 2]
            def __init__(self, tag: T):
                self.w = tf.eye(2)
            @mf.model
            def run[U](self, x: Float32[B, 2], tag: U = None):
                return x @ self.w
        net = Net[str]("a")
        @mf.model
        def f(x: Float32[B, 2]):
            return net.run(x)
    """,
    "nested quotes": """
        @mf.model
        def f(x: Float32[B, 2], tag: str = "a"):
            return tf.identity(x, name=f"{"n"}{tag + f"{"\\n".strip()}"}{
                len(tag)  # a comment
            }")
    """,
    "inlined comprehension": """
        @mf.model
        def f(x: Float32[B, 2]):
            return tf.stack([x[:, i] for i in range(2)], 1) + sum([0 * x for x in [x]])
    """,
}


@pytest.mark.skipif(sys.version_info < (3, 12), reason="this Python cannot parse it")
@pytest.mark.parametrize("header", [HEADER, POSTPONED], ids=["eager", "postponed"])
@pytest.mark.parametrize("syntax", NEWER)
def test_syntax_of_newer_pythons(folder, syntax, header):
    net = folder.load(NEWER[syntax], header=header)
    assert folder.complaints() == ""
    assert net.f.signature.endswith("-> Float32[B, 2]")
    assert net.f.signature == folder.check().models["f"].signature
    assert values(net.f([[1.0, 2.0]])) == [[1.0, 2.0]]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="annotations are deferred from 3.14 on")
def test_deferred_annotations(folder):
    net = folder.load("""
        if TYPE_CHECKING:
            from decimal import Decimal
            from mathflow import Float64

        @mf.model
        def late(x: Float32[Later, 2]) -> Float32[Later, 2]:
            return x

        @mf.extern
        def outside(x: Float64[Later], unit: Decimal | None = None) -> Float64[Later]:
            return x

        class Net:
            w: Float64[Later]
            price: Decimal
            def __init__(self):
                self.w = tf.ones([2], tf.float64)
            @mf.model
            def run(self, x: Float64[Later], unit: Decimal | None = None) -> Float64[Later]:
                return outside(x) + self.w

        def make(size):
            @mf.model
            def inner(x: Float32[size], y: Float64[size]):
                return x
            return inner

        Later = mf.Dim("Later")
    """)
    assert net.late.signature == "(x: Float32[Later, 2]) -> Float32[Later, 2]"
    assert values(net.Net().run([1.0, 2.0])) == [2, 3]
    assert values(net.make(1)([1.0], [1.0])) == [1]
    for call in (lambda: net.Net().run([1.0]), lambda: net.make(1)([1.0], [1.0, 2.0])):
        with pytest.raises(mf.ShapeError):
            call()
