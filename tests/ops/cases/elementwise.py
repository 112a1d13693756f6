import tensorflow as tf

from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def named(module, names):
    return [f"{module}.{name}" for name in names.split()]


def some_shape(draw):
    return shape(draw, least=pick(draw, 1, 1, 0))


def partner(draw, sizes):
    """A shape that broadcasts against `sizes`, or nearly does."""
    start = pick(draw, *range(len(sizes) + 1))
    return nearly(draw, [pick(draw, size, size, 1) for size in sizes[start:]])


def one_tensor(*likely):
    def draw_call(draw):
        return call(T(any_dtype(draw, *likely), *some_shape(draw)))

    return draw_call


def two_operands(*likely):
    def draw_call(draw):
        # Some kernels skip their checks on empty tensors, so these are not empty.
        dtype, sizes = any_dtype(draw, *likely), shape(draw)
        x, y = T(dtype, *sizes), T(nearly(draw, dtype, "float64"), *partner(draw, sizes))
        # When TensorFlow refuses `n * [1.5]` for a scalar `n`, Python repeats the list instead.
        lists = [[1, 2], [[1.5], [2.5]]] if sizes else []
        other = pick(draw, y, y, y, 2, 0.5, *lists)
        return call(*pick(draw, (x, other), (other, x)))

    return draw_call


case(
    *named("tf.math", "acos acosh asin asinh atan atanh cos cosh sin sinh tan tanh exp expm1 log"),
    *named("tf.math", "log1p sqrt rsqrt sigmoid floor ceil erf erfc sign negative abs square conj"),
    *named("tf.math", "is_finite is_inf is_nan real imag angle log_sigmoid round reciprocal rint"),
    *named("tf.math", "reciprocal_no_nan lgamma digamma erfinv erfcinv ndtri zero_fraction"),
    *named("tf.math", "is_non_decreasing is_strictly_increasing"),
    *named("tf.nn", "elu selu softplus softsign relu relu6 gelu leaky_relu silu"),
    *named("tf.math.special", "dawsn expint fresnel_cos fresnel_sin spence bessel_y0 bessel_y1"),
    *named("tf.math.special", "bessel_i0 bessel_i0e bessel_i1 bessel_i1e bessel_j0 bessel_j1"),
    *named("tf.math.special", "bessel_k0 bessel_k0e bessel_k1 bessel_k1e"),
    *named("tf", "identity stop_gradient"),
    *named("operator", "neg abs"),
)(one_tensor("float32", "float64", "int32", "complex64"))
case("tf.logical_not", "operator.invert")(one_tensor("bool", "int32"))
case("tf.bitwise.invert")(one_tensor("int32", "uint8"))

case(
    *named("tf.math", "add subtract multiply divide truediv divide_no_nan floordiv floormod pow"),
    *named("tf.math", "less less_equal greater greater_equal equal not_equal maximum minimum"),
    *named("tf.math", "squared_difference multiply_no_nan xlogy xlog1py xdivy atan2 nextafter"),
    *named("tf.math", "zeta polygamma igamma igammac"),
    *named("tf", "realdiv truncatediv truncatemod complex"),
    *named("operator", "add sub mul truediv floordiv mod pow lt le gt ge"),
)(two_operands("float32", "int32", "float64"))
case(*named("tf.math", "logical_and logical_or logical_xor"), *named("operator", "and_ or_ xor"))(
    two_operands("bool")
)
case(*named("tf.bitwise", "bitwise_and bitwise_or bitwise_xor left_shift right_shift"))(
    two_operands("int32", "uint8")
)


@case("operator.add", "tf.add")
def with_string(draw):
    x = T(pick(draw, "string", "float32"), *shape(draw))
    return call(*pick(draw, (x, "a"), ("a", x)))


@case("operator.pos")
def unary_plus(draw):
    arguments = call(pick(draw, 2, T("float32", 2), T("int32")))
    arguments.runner = lambda plus, x: tf.convert_to_tensor(plus(x))
    return arguments


@case("operator.eq", "operator.ne")
def equality(draw):
    # Shapes that cannot broadcast are refused on purpose; test_suspicious.py covers them.
    dtype, sizes = any_dtype(draw, "float32", "int32", "string"), shape(draw)
    y = T(nearly(draw, dtype, "float64"), *(pick(draw, size, 1) for size in sizes[1:]))
    return call(T(dtype, *sizes), pick(draw, y, y, 2, 0.5, "a", [1]))


@case("operator.mul")
def product_with_truth(draw):
    sizes = shape(draw)
    x = T(pick(draw, "float32", "int32", "bool"), *sizes)
    mask = T("bool", *partner(draw, sizes))
    return call(*pick(draw, (x, mask), (mask, x), (mask, 2.0), (2.0, mask), (x, True), (False, x)))


@case(*named("tf.math", "add subtract multiply floordiv floormod maximum minimum pow"))
def known_integers(draw):
    x = pick(draw, 7, -7, [3, -4], [[5], [6]], [[1, 2], [3, 4]], 2**31 - 1)
    return call(x, pick(draw, 2, -3, 0, [2, 5], [[2], [3]], [[[1, 2]], [[3, 4]]]))


@case("tf.negative", "tf.abs", "tf.square", "tf.identity", "tf.stop_gradient")
def known_integer(draw):
    return call(pick(draw, 7, [3, -4], [[5], [-6]], 2**20))


@case("tf.nn.silu")
def silu_with_beta(draw):
    sizes = shape(draw)
    return call(T("float64", *sizes), beta=pick(draw, 1.5, T("float32", *partner(draw, sizes))))


@case("tf.cast", "tf.saturate_cast")
def cast(draw):
    x = pick(draw, T(any_dtype(draw, "float32", "int32"), *some_shape(draw)), [3, 300], 0.5)
    target = any_dtype(draw, "float32", "int64", "uint8", "bool")
    return call(x, pick(draw, tf.as_dtype(target), target))


@case("tf.add_n", "tf.math.accumulate_n")
def sum_of_list(draw):
    dtype, sizes = any_dtype(draw, "float32", "int32"), shape(draw)
    last = T(nearly(draw, dtype, "float64"), *nearly(draw, sizes))
    return call(nearly(draw, [*[T(dtype, *sizes)] * pick(draw, 1, 2, 0), last], []))


@case("tf.math.accumulate_n")
def sum_with_stated_type(draw):
    sizes = shape(draw)
    stated = {"shape": nearly(draw, sizes), "tensor_dtype": nearly(draw, tf.float32, tf.int32)}
    return call([T("float32", *sizes)] * 2, **stated)


@case("tf.scalar_mul")
def scalar_mul(draw):
    dtype = any_dtype(draw, "float32", "int32")
    scalar = pick(draw, T(dtype), 2, 0.5, T(dtype, 1), T("float64"))
    return call(scalar, T(dtype, *shape(draw)))


@case("tf.math.betainc")
def betainc(draw):
    dtype, sizes = any_dtype(draw, "float32", "float64"), shape(draw)
    operands = [T(dtype, *pick(draw, sizes, [], partner(draw, sizes))) for _ in range(3)]
    return call(*operands)


@case("tf.math.polyval")
def polyval(draw):
    sizes = shape(draw)
    options = 1.0, T("float32", *partner(draw, sizes)), T(nearly(draw, "float32", "int32"))
    return call([pick(draw, *options) for _ in range(pick(draw, 2, 1, 0))], T("float32", *sizes))


@case("tf.clip_by_value")
def clip_by_value(draw):
    dtype, sizes = any_dtype(draw, "float32", "int32"), shape(draw)
    low, high = (pick(draw, 1, 0.5, T(dtype, *partner(draw, sizes))) for _ in range(2))
    return call(T(dtype, *sizes), low, high)


@case("tf.clip_by_norm")
def clip_by_norm(draw):
    sizes = shape(draw)
    # Whether a norm of any other shape broadcasts differs between versions of TensorFlow.
    norm = pick(draw, 1.0, 5, T("float64"), T("float32", *sizes), T("float32", 2, *sizes))
    axes = pick(draw, None, [0], -1, [0, 1], [2])
    return call(T(any_dtype(draw, "float32"), *sizes), norm, axes=axes)


def gradient_list(draw):
    dtype = any_dtype(draw, "float32", "float64")
    last = T(nearly(draw, dtype, "float16"), *shape(draw))
    return pick(draw, [T(dtype, 2, 3), last], (last,), [T(dtype), None, last])


@case("tf.linalg.global_norm")
def global_norm(draw):
    return call(nearly(draw, gradient_list(draw), T("float32", 2)))


@case("tf.clip_by_global_norm")
def clip_by_global_norm(draw):
    return call(gradient_list(draw), pick(draw, 1.0, 5, T("float32")))
