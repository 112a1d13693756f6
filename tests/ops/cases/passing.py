import tensorflow as tf

from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


@case("tf.identity_n", "tf.tuple")
def several(draw):
    tensors = [T(any_dtype(draw, "float32"), *shape(draw)) for _ in range(pick(draw, 2, 1, 3))]
    return call(pick(draw, list, tuple)(tensors))


@case("tf.debugging.check_numerics", "tf.debugging.assert_all_finite")
def check(draw):
    return call(T(any_dtype(draw, "float32", "int32"), *shape(draw)), "not finite")


@case("tf.ensure_shape")
def ensure_shape(draw):
    sizes = shape(draw)
    stated = [pick(draw, size, None) for size in nearly(draw, sizes)]
    return call(T(any_dtype(draw, "float32"), *sizes), nearly(draw, stated, None))


def in_a_graph(differentiate, _, xs):
    """These ops need a graph, in which `ys` depends on `xs`."""

    @tf.function(autograph=False)
    def traced(xs):
        return differentiate(sum(tf.reduce_sum(x * x * x) for x in tf.nest.flatten(xs)), xs)

    return traced(xs)


@case("tf.gradients", "tf.hessians")
def derivatives(draw):
    x = T("float32", *pick(draw, [3], [2, 3]))
    arguments = call(T("float32"), pick(draw, x, [x, T("float32", 4)], [None]))
    arguments.runner = in_a_graph
    return arguments
