from hypothesis import strategies as st

from tests.ops.draws import integer, options, positions, tensor
from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def bound(draw):
    return pick(draw, None, integer(draw, -5, 5))


def index_part(draw):
    part = slice(bound(draw), bound(draw), nearly(draw, pick(draw, None, 2, -1, -2), 0, 3))
    usual = pick(draw, part, part, integer(draw, -3, 3), None, ...)
    return nearly(draw, usual, positions(draw), slice(positions(draw)), 1.0, T("int32", 2), [0, 1])


@case("operator.getitem")
def subscript(draw):
    x = T("float32", *shape(draw, 1, 4))
    parts = [index_part(draw) for _ in range(integer(draw, 1, 3))]
    return call(x, pick(draw, tuple(parts), parts[0]))


@case("operator.getitem")
def subscript_of_empty_axis(draw):
    return call(T("float32", 0, 2), pick(draw, slice(bound(draw), bound(draw)), 0, -1))


@case("operator.getitem", "tf.boolean_mask")
def mask(draw):
    x = tensor(draw, 1)
    return call(x, T("bool", *nearly(draw, x.shape[: integer(draw, 1, 3)])))


@case("tf.boolean_mask")
def mask_on_axis(draw):
    x, axis = tensor(draw, 2, 4), integer(draw, 0, 2)
    sizes = nearly(draw, x.shape[axis : axis + integer(draw, 1, 2)])
    # With a negative axis, TensorFlow gathers from the wrong one unless the mask is a vector.
    axis = nearly(draw, axis, axis - len(x.shape)) if len(sizes) == 1 else axis
    return call(x, T(any_dtype(draw, "bool"), *sizes), axis=axis)


@case("tf.strided_slice")
def strided(draw):
    x = tensor(draw, 1)
    count = nearly(draw, len(x.shape))
    begin, end = ([integer(draw, -4, 4) for _ in range(count)] for _ in range(2))
    strides = [nearly(draw, pick(draw, 1, 2, -1), 0) for _ in range(nearly(draw, count))]
    names = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")
    masks = options(draw, **{f"{name}_mask": [1, 2, 3] for name in names})
    return call(x, begin, end, pick(draw, strides, None), **masks)


@case("tf.slice")
def window(draw):
    x = tensor(draw, 1)
    begin = [nearly(draw, integer(draw, 0, size), -1) for size in x.shape]
    sizes = [nearly(draw, pick(draw, 1, -1, 2), -2, 0) for _ in x.shape]
    return call(x, begin, nearly(draw, sizes, [*sizes, 1]))


@case("tf.where")
def true_positions(draw):
    return call(T(any_dtype(draw, "bool"), *shape(draw)))


@case("tf.where")
def select(draw):
    sizes, dtype = shape(draw), any_dtype(draw, "float32")

    def stretched():
        return nearly(draw, [pick(draw, size, 1) for size in sizes[integer(draw, 0, 2) :]])

    condition = T(nearly(draw, "bool", "int32"), *stretched())
    x, y = (T(nearly(draw, dtype, "float64"), *stretched()) for _ in range(2))
    return call(condition, *draw(st.permutations([x, nearly(draw, y, 0, 0.5, None)])))
