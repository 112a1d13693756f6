import numpy as np

from tests.ops.draws import axis_of, integer, options, positions, tensor
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, run_tensorflow, shape


@case("tf.gather")
def gather(draw):
    params = pick(draw, tensor(draw, 1), [[1, 2, 3], [4, 5, 6]])
    listed = [integer(draw, -1, 3) for _ in range(2)]
    indices = pick(draw, positions(draw, *shape(draw, 0, 2)), listed, listed[0], [])
    return call(params, indices, **options(draw, axis=[axis_of(draw, 2)]))


@case("tf.gather")
def batched_gather(draw):
    params, batch_dims = tensor(draw, 3, 4), integer(draw, 1, 2)
    indices = positions(draw, *nearly(draw, [*params.shape[:batch_dims], *shape(draw, 0, 2)]))
    keywords = options(draw, axis=[axis_of(draw, len(params.shape))])
    return call(params, indices, batch_dims=nearly(draw, batch_dims, -1, 3), **keywords)


@case("tf.gather_nd")
def gather_nd(draw):
    params, batch_dims = tensor(draw, 1), pick(draw, 0, 1)
    rows = nearly(draw, [*params.shape[:batch_dims], *shape(draw, 0, 2)])
    indices = nearly(draw, positions(draw, *rows, integer(draw, 1, 3)), [[0], [2]], [[1, 1]], 0)
    return call(params, indices, batch_dims=batch_dims)


def scattering(draw):
    target, rows = tensor(draw, 1), shape(draw, 0, 2)
    depth = nearly(draw, integer(draw, 1, len(target.shape)), 4)
    sizes = nearly(draw, [*rows, *target.shape[depth:]])
    indices = nearly(draw, positions(draw, *rows, depth), [[0], [2]], positions(draw, *rows))
    return target, indices, T(nearly(draw, target.dtype, "float64"), *sizes)


@case("tf.scatter_nd")
def scatter_nd(draw):
    target, indices, updates = scattering(draw)
    sizes = list(target.shape)
    held = (T(dtype, len(sizes), data=lambda _: sizes) for dtype in ("int32", "int64"))
    # Sizes in a tensor are not known to the rule, which then cannot refuse the updates.
    fits = not isinstance(run_tensorflow("tf.scatter_nd", call(indices, updates, sizes)), Exception)
    return call(indices, updates, pick(draw, sizes, *held) if fits else sizes)


@case(*(f"tf.tensor_scatter_nd_{how}" for how in ("update", "add", "sub", "max", "min")))
def tensor_scatter_nd(draw):
    return call(*scattering(draw))


@case("tf.dynamic_partition")
def partition(draw):
    data = tensor(draw, 1)
    labels = positions(draw, *nearly(draw, data.shape[: integer(draw, 0, 2)]))
    return call(data, nearly(draw, labels, [0, 1], [2, 0]), nearly(draw, 2, 1, 0))


@case("tf.dynamic_stitch")
def stitch(draw):
    rest, dtype = shape(draw, 0, 2), any_dtype(draw, "float32")
    indices = [pick(draw, [0, 3], [[1], [2]], positions(draw, 2), 4) for _ in range(2)]
    leading = [index.shape if isinstance(index, T) else np.shape(index) for index in indices]
    data = [T(dtype, *nearly(draw, [*sizes, *rest])) for sizes in leading]
    return call(indices, nearly(draw, data, data[:1]))


@case("tf.unravel_index")
def unravel(draw):
    indices = pick(draw, positions(draw, *shape(draw, 0, 2)), [1, 5], 3)
    return call(indices, nearly(draw, shape(draw, 1), 4, [0, 2]))
