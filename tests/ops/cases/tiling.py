from tests.ops.draws import axis_of, integer, options, positions, tensor
from tests.ops.oracle import T, call, case, nearly, pick


@case("tf.tile")
def tile(draw):
    x = pick(draw, tensor(draw), T("float32", 1, 2))
    multiples = [nearly(draw, integer(draw, 1, 3), 0, -1) for _ in x.shape]
    return call(x, nearly(draw, multiples, [*multiples, 2], multiples[1:], 2))


@case("tf.repeat")
def repeat(draw):
    x = tensor(draw)
    counts = [integer(draw, 0, 2) for _ in range(integer(draw, 1, 3))]
    repeats = pick(draw, 2, counts, T("int64", len(counts)), T("int32"), 1.5, [[1, 1]], -1)
    return call(x, repeats, **options(draw, axis=[axis_of(draw, len(x.shape))]))


@case("tf.pad")
def pad(draw):
    x = tensor(draw, 1)
    paddings = [[integer(draw, 0, 2), nearly(draw, integer(draw, 0, 2), -1)] for _ in x.shape]
    keywords = options(
        draw, mode=["REFLECT", "symmetric", "CONSTANT", "EDGE"], constant_values=[1, 0.5, [1]]
    )
    return call(x, nearly(draw, paddings, paddings[0], [*paddings, [0, 0]], [[1]]), **keywords)


@case("tf.reverse")
def reverse(draw):
    x = pick(draw, tensor(draw, 1), tensor(draw, 0, 0))
    axes = [axis_of(draw, len(x.shape)) for _ in range(pick(draw, 1, 2, 0))]
    return call(nearly(draw, x, [[1, 2], [3, 4]]), nearly(draw, axes, 0))


@case("tf.roll")
def roll(draw):
    x = tensor(draw, 1)
    axes = [axis_of(draw, len(x.shape)) for _ in range(2)]
    return call(x, *pick(draw, (1, axes[0]), ([1, -2], axes), (1, axes), (positions(draw), 0)))


@case("tf.reverse_sequence")
def reverse_sequence(draw):
    x = tensor(draw, 2)
    seq_axis, batch_axis = nearly(draw, pick(draw, (1, 0), (0, 1)), (0, 0), (-1, 0), (3, 0))
    batch = nearly(draw, x.shape[batch_axis])
    return call(x, pick(draw, positions(draw, batch), [2] * batch), seq_axis, batch_axis)
