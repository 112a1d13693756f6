from tests.ops.oracle import T, call, case, nearly, pick, shape


def floats(draw):
    return nearly(draw, pick(draw, "float32", "float64", "float16"), "int32", "complex64", "bool")


def tensor(draw, least_rank=1):
    return T(floats(draw), *nearly(draw, shape(draw, least_rank, 3), []))


def axis(draw):
    return pick(draw, 0, -1, 1, -2, 2, 3)


def axes(draw):
    return pick(draw, [0], [-1], [0, 1], [0, -1], [], [3])


@case("tf.nn.softmax", "tf.nn.log_softmax")
def softmax(draw):
    return call(tensor(draw), pick(draw, None, axis(draw)))


@case("tf.nn.l2_normalize")
def l2_normalize(draw):
    return call(tensor(draw), pick(draw, None, axis(draw), axes(draw)))


@case("tf.nn.local_response_normalization")
def local_response(draw):
    x = T(nearly(draw, "float32", "float16", "float64"), *nearly(draw, shape(draw, 4, 4)))
    return call(x, nearly(draw, 2, -1), bias=1.0)


@case("tf.nn.moments")
def moments(draw):
    return call(tensor(draw), pick(draw, axes(draw), axis(draw)), keepdims=pick(draw, False, True))


@case("tf.nn.weighted_moments")
def weighted_moments(draw):
    x = tensor(draw)
    weights = T(pick(draw, "float32", "int32"), *nearly(draw, list(x.shape[-1:])))
    return call(x, axes(draw), weights, keepdims=pick(draw, False, True))


@case("tf.nn.sufficient_statistics")
def sufficient_statistics(draw):
    x = tensor(draw)
    shift = pick(draw, None, T(nearly(draw, x.dtype, "int64"), *nearly(draw, x.shape[-1:], [5])))
    return call(x, nearly(draw, axes(draw), 0), shift, pick(draw, False, True))


@case("tf.nn.normalize_moments")
def normalize_moments(draw):
    total = tensor(draw)
    squares = T(total.dtype, *nearly(draw, list(total.shape)))
    return call(T(total.dtype), total, squares, pick(draw, None, total))


def statistics(draw):
    x = tensor(draw)
    dtype = pick(draw, x.dtype, "float32")
    return x, *(T(dtype, *nearly(draw, list(x.shape[-1:]))) for _ in range(4))


@case("tf.nn.batch_normalization")
def batch_normalization(draw):
    x, mean, variance, offset, scale = statistics(draw)
    return call(x, mean, variance, pick(draw, offset, None), pick(draw, scale, None), 1e-3)


@case("tf.nn.batch_norm_with_global_normalization")
def global_normalization(draw):
    return call(*statistics(draw), 1e-3, pick(draw, True, False))


@case("tf.nn.bias_add")
def bias_add(draw):
    x = tensor(draw, 2)
    layout = nearly(draw, pick(draw, None, "NHWC", "NCHW", "NC..."), "CHW")
    length = x.shape[1:2] if layout in ("NCHW", "NC...") else x.shape[-1:]
    return call(x, T(nearly(draw, x.dtype, "int64"), *nearly(draw, list(length))), layout)


def dropped(draw):
    x = tensor(draw)
    rate = nearly(draw, pick(draw, 0.5, 0, T(x.dtype, data=lambda _: 0)), 1.0, -0.1, T("int64"))
    noise = [pick(draw, size, 1, None) for size in x.shape]
    clash = [size + 1 if size > 1 else 1 for size in x.shape]
    return x, rate, pick(draw, None, noise, list(x.shape[1:]), clash)


@case("tf.nn.dropout")
def dropout(draw):
    return call(*dropped(draw))


@case("tf.nn.experimental.stateless_dropout")
def stateless_dropout(draw):
    x, rate, noise = dropped(draw)
    return call(x, rate, nearly(draw, [1, 2], 1, [1, 2, 3]), noise_shape=noise)


@case("tf.nn.embedding_lookup")
def embedding_lookup(draw):
    table = T(floats(draw), *nearly(draw, [3, *shape(draw, 0, 2)], []))
    ids = T(nearly(draw, "int32", "int64", "float32"), *shape(draw, 0, 2))
    ids = pick(draw, ids, [0, 2], [[3]], 1, [-1])
    return call(nearly(draw, table, [table, table]), ids, max_norm=pick(draw, None, 1.0))


@case("tf.nn.crelu")
def crelu(draw):
    return call(T(floats(draw), *shape(draw, 1, 3)), axis(draw))


@case("tf.nn.in_top_k")
def in_top_k(draw):
    rows, classes = shape(draw, 2, 2)
    targets = T(nearly(draw, "int32", "int64", "float32"), *nearly(draw, [rows]))
    return call(targets, T(nearly(draw, "float32", "float64"), *nearly(draw, [rows, classes])), 2)
