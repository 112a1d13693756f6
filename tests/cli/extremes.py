"""Sources at the checker's limits and past them."""

HEADER = """\
import tensorflow as tf
import mathflow as mf
from mathflow import Float32

N = mf.Dim("N")
"""


def model(body, before="", parameters="x: Float32[N, 3]"):
    indented = "".join(f"    {line}\n" for line in body.split("\n"))
    return f"{HEADER}{before}\n@mf.model\ndef f({parameters}):\n{indented}"


def long_sum(terms):
    return model("return " + " + ".join(f"{n}.5 * x" for n in range(terms)))


def literal(rows, columns):
    row = str([0.5] * columns)
    return model(f"table = [{', '.join([row] * rows)}]\nreturn tf.reduce_sum(x) * table")


def nested_loops(depth):
    loops = "".join(f"{'  ' * level}for i{level} in range(n):\n" for level in range(depth))
    body = f"{loops}{'  ' * depth}x = tf.concat([x, x], 0)\nreturn x"
    return model(body, parameters="x: Float32[N, 3], n: int")


def unrolled_loops(depth):
    loops = "".join(f"{'  ' * level}for i{level} in range(200):\n" for level in range(depth))
    return model(f"{loops}{'  ' * depth}x = tf.tanh(x)\nreturn x")


def long_script(statements):
    return model("return x") + "def main(x):\n" + "    x = x * x + x\n" * statements + "    f(x)\n"


def helper_chain(depth, calls=1):
    def helper(n):
        return f"def h{n}(x):\n    return {' + '.join([f'h{n + 1}(x)'] * calls)}\n"

    return model("return h0(x)", "".join(map(helper, range(depth))) + f"h{depth} = tf.tanh\n")


def model_chain(depth):
    link = "@mf.model\ndef m{}(x: Float32[N, 3]):\n    return m{}(x)\n"
    links = "".join(link.format(n, n + 1) for n in range(depth))
    return HEADER + links + f"m{depth} = tf.tanh\n"


def branches(count):
    arms = "".join(f"if n > {k}:\n    x = tf.concat([x, x[:{k}]], 0)\n" for k in range(count))
    return model(f"{arms}return x", parameters="x: Float32[N, 3], n: int")


def toggles(count):
    flips = "".join(f"if (n > {k}) or on:\n    on = not on\n" for k in range(count))
    return model(f"{flips}return x if on else -x", parameters="x: Float32[N, 3], n: int, on: bool")


def elifs(count):
    arms = "el".join(f"if n == {k}:\n    x = x * {k}\n" for k in range(count))
    return model(f"{arms}return x", parameters="x: Float32[N, 3], n: int")


def growing_size(steps):
    step = "x = tf.zeros([x.shape[0] * x.shape[0] + x.shape[0], 3])\n"
    return model(step * steps + "return x")
