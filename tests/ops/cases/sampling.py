import tensorflow as tf

from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def seed(draw):
    return nearly(draw, pick(draw, [1, 2], T("int64", 2)), 7, T("int32", 3), T("float32", 2))


def sample_shape(draw):
    return nearly(draw, shape(draw), [2, -1], 3, [2.0], [0, 2])


def parameter(draw, dtype, sizes):
    tensor = T(nearly(draw, dtype, "float64"), *nearly(draw, pick(draw, sizes, sizes[1:])))
    return pick(draw, 1.0, 1, tensor, tensor)


def both_kinds(*names):
    """Register a case for each stateful op, and with a seed for its stateless twin."""

    def register(draw_call):
        def seeded(draw):
            arguments = draw_call(draw)
            arguments.kwargs["seed"] = seed(draw)
            return arguments

        case(*(f"tf.random.{name}" for name in names))(draw_call)
        case(*(f"tf.random.stateless_{name}" for name in names))(seeded)

    return register


@both_kinds("normal", "truncated_normal")
def normal(draw):
    dtype = any_dtype(draw, "float32", "float64")
    mean, stddev = parameter(draw, dtype, [3, 1]), parameter(draw, dtype, [1, 2])
    return call(sample_shape(draw), mean=mean, stddev=stddev, dtype=tf.as_dtype(dtype))


@both_kinds("uniform")
def uniform(draw):
    dtype = any_dtype(draw, "float32", "int32", "int64")
    low = nearly(draw, 0, None, -0.5, 5)
    high = pick(draw, 5, None, 2.5, T(dtype, *pick(draw, [], [2])))
    if low == 5 and isinstance(high, T):
        # Whether that leaves any integers to draw depends on the data.
        low = 0
    sizes = sample_shape(draw)
    if sizes == [0, 2] and isinstance(high, T):
        # With nothing to draw, TensorFlow does not look at the shapes of the bounds.
        high = T(dtype)
    return call(sizes, minval=low, maxval=high, dtype=tf.as_dtype(dtype))


@both_kinds("gamma")
def gamma(draw):
    dtype, sizes = any_dtype(draw, "float32", "float64"), shape(draw)
    alpha, beta = parameter(draw, dtype, sizes), pick(draw, None, parameter(draw, dtype, sizes))
    return call(sizes, alpha=alpha, beta=beta, dtype=tf.as_dtype(dtype))


@both_kinds("poisson")
def poisson(draw):
    sizes, dtype = shape(draw), tf.as_dtype(any_dtype(draw, "float32", "int32"))
    return call(sizes, lam=parameter(draw, any_dtype(draw, "float32"), sizes), dtype=dtype)


@both_kinds("categorical")
def categorical(draw):
    logits = T(any_dtype(draw, "float32"), *nearly(draw, [2, 3], [3], [2, 0], [0, 3], [1, 2, 3]))
    dtype = nearly(draw, tf.int64, tf.int32, tf.float32)
    return call(logits, nearly(draw, 4, 0, -1, [2]), dtype=dtype)


@case("tf.random.stateless_binomial")
def binomial(draw):
    sizes = shape(draw)
    counts, probs = parameter(draw, "float32", sizes), parameter(draw, "float32", sizes)
    return call(sizes, seed(draw), counts, probs, tf.as_dtype(any_dtype(draw, "int32")))


@case("tf.random.stateless_parameterized_truncated_normal")
def parameterized(draw):
    sizes = shape(draw)
    return call(sizes, seed(draw), *(parameter(draw, "float32", sizes) for _ in range(2)))


@case("tf.random.shuffle")
def shuffle(draw):
    return call(pick(draw, T(any_dtype(draw, "float32"), *shape(draw)), [3, 1, 2]))


@case("tf.random.experimental.stateless_shuffle")
def stateless_shuffle(draw):
    return call(*shuffle(draw).args, seed(draw))


@case("tf.random.split")
def split(draw):
    return call(seed(draw), nearly(draw, 3, 0, -1))


@case("tf.random.fold_in")
def fold_in(draw):
    return call(seed(draw), pick(draw, 7, T(any_dtype(draw, "int64")), [1, 2], 0.5))


def candidates(draw):
    classes = T(nearly(draw, "int64", "int32"), *nearly(draw, [3, 2]))
    return classes, nearly(draw, 2), nearly(draw, 4, 0, 9), pick(draw, True, False)


@case("tf.random.all_candidate_sampler")
def all_candidates(draw):
    return call(*candidates(draw))


@case(*(f"tf.random.{k}_candidate_sampler" for k in ("uniform", "log_uniform", "learned_unigram")))
def ranged_candidates(draw):
    return call(*candidates(draw), 6)


@case("tf.random.fixed_unigram_candidate_sampler")
def fixed_candidates(draw):
    return call(*candidates(draw), 6, unigrams=[1, 2, 3, 4, 5, 6])
