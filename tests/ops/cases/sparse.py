import numpy as np
import tensorflow as tf

from tests.ops.cases.reshaping import permutation, regrouped
from tests.ops.draws import axis_of, integer, options, tensor
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def sparse(draw, least_rank=1, most_rank=3):
    return tensor(draw, least_rank, most_rank, form="sparse")


def like(draw, x, form="sparse"):
    return T(nearly(draw, x.dtype, "float64"), *(nearly(draw, x.shape) or [2]), form=form)


@case("tf.SparseTensor")
def construct(draw):
    sizes = shape(draw, 1)
    indices = T(nearly(draw, "int64", "int32"), *nearly(draw, [2, len(sizes)]), data=np.zeros)
    values = pick(draw, T(any_dtype(draw, "float32"), *nearly(draw, [2])), [1, 2])
    return call(nearly(draw, indices, [[0], [0]]), values, sizes)


@case("tf.sparse.from_dense")
def from_dense(draw):
    return call(nearly(draw, tensor(draw, 1), T("float32")))


@case("tf.sparse.eye")
def eye(draw):
    return call(integer(draw, 1, 3), **options(draw, num_columns=[2, 4], dtype=[tf.int32]))


@case("tf.sparse.reorder", "tf.sparse.softmax")
def same_type(draw):
    return call(nearly(draw, sparse(draw, 2), sparse(draw, 1, 1), tensor(draw)))


@case("tf.sparse.to_dense")
def to_dense(draw):
    return call(sparse(draw), **options(draw, default_value=[1, 0.5, [1, 2]]))


@case("tf.sparse.fill_empty_rows")
def fill_empty_rows(draw):
    return call(sparse(draw), nearly(draw, 1, 0.5, [1, 2]))


@case("tf.sparse.to_indicator")
def to_indicator(draw):
    return call(T(any_dtype(draw, "int64", "int32"), *shape(draw, 1), form="sparse"), 5)


@case("tf.sparse.retain")
def retain(draw):
    x = sparse(draw)
    return call(x, T("bool", int(np.prod(x.shape)), *nearly(draw, [], [1])))


@case("tf.sparse.reshape")
def reshape(draw):
    x = sparse(draw)
    return call(x, regrouped(draw, x.shape) or [1])


@case("tf.sparse.transpose")
def transpose(draw):
    x = sparse(draw, 2)
    order = [axis % len(x.shape) for axis in permutation(draw, len(x.shape))]
    # TensorFlow does not check that the order is a permutation, and garbles the tensor.
    return call(x, order if sorted(order) == list(range(len(x.shape))) else None)


@case("tf.sparse.expand_dims")
def expand_dims(draw):
    x = sparse(draw)
    return call(x, **options(draw, axis=[integer(draw, -len(x.shape) - 1, len(x.shape))]))


@case("tf.sparse.reset_shape")
def reset_shape(draw):
    x = sparse(draw)
    return call(x, **options(draw, new_shape=[nearly(draw, list(x.shape)) or [1], [3, 3]]))


@case("tf.sparse.slice")
def window(draw):
    x = sparse(draw)
    start, size = ([integer(draw, 0, 4) for _ in x.shape] for _ in range(2))
    return call(x, start, nearly(draw, size, [*size, 1]))


@case("tf.sparse.concat")
def concat(draw):
    x = sparse(draw)
    keywords = options(draw, expand_nonconcat_dims=[True])
    return call(axis_of(draw, len(x.shape)), [x, like(draw, x)], **keywords)


@case("tf.sparse.split")
def split(draw):
    x = sparse(draw)
    return call(sp_input=x, num_split=integer(draw, 1, 3), axis=axis_of(draw, len(x.shape)))


@case("tf.sparse.add")
def add(draw):
    x = sparse(draw)
    return call(
        *pick(draw, (x, like(draw, x)), (x, like(draw, x, "tensor")), (like(draw, x, "tensor"), x))
    )


@case("tf.sparse.maximum", "tf.sparse.minimum")
def extremum(draw):
    x = sparse(draw)
    return call(x, like(draw, x))


@case("tf.sparse.reduce_sum", "tf.sparse.reduce_max")
def reduce(draw):
    x = sparse(draw, 2)
    axes = [axis_of(draw, len(x.shape)) for _ in range(2)]
    return call(x, **options(draw, axis=[axes[0], axes], keepdims=[True], output_is_sparse=[True]))


@case("tf.sparse.sparse_dense_matmul")
def matmul(draw):
    (m, k, n), dtype = shape(draw, 3, 3), any_dtype(draw, "float32")
    forms = nearly(draw, pick(draw, ("sparse", "tensor"), ("tensor", "sparse")), ("tensor",) * 2)
    a, b = T(dtype, m, k, form=forms[0]), T(dtype, *nearly(draw, [k, n]), form=forms[1])
    return call(a, b, **options(draw, adjoint_a=[True], adjoint_b=[True]))


@case("tf.edit_distance")
def edit_distance(draw):
    x = nearly(draw, sparse(draw, 2), sparse(draw, 1, 1))
    return call(x, like(draw, x))


@case("tf.nn.embedding_lookup_sparse")
def embedding_lookup(draw):
    table = T(any_dtype(draw, "float32"), 5, *shape(draw, 1, 2))
    ids = T(nearly(draw, "int64", "int32", "float32"), 2, 3, form=nearly(draw, "sparse", "tensor"))
    weights = pick(draw, None, T("float32", 2, 3, form="sparse"))
    return call(table, ids, weights, **options(draw, combiner=["sum", "sqrtn", "max"]))
