"""Small draws that the cases of the ops on shapes have in common."""

import numpy as np
from hypothesis import strategies as st

from tests.ops.oracle import T, any_dtype, nearly, shape


def integer(draw, least, most):
    """Return a number in the range, of which the simplest is the nearest to 0."""
    return draw(st.integers(least, most))


def axis_of(draw, rank):
    """Return an axis mostly, counted from either end, and now and then one that is just out."""
    return nearly(draw, integer(draw, -rank, rank - 1) if rank else 0, rank, -rank - 1)


def tensor(draw, least_rank=0, most_rank=3, **options):
    sizes = shape(draw, least_rank, most_rank)
    return T(any_dtype(draw, "float32", "int32"), *sizes, **options)


def positions(draw, *sizes):
    """Return a tensor of indices that are in range on any axis that is not empty."""
    dtype = nearly(draw, "int32", "int64", "int16", "uint8", "float32")
    return T(dtype, *sizes, data=np.zeros)


def options(draw, **choices):
    """Return some of the keywords, each with one of its listed values."""
    optional = {name: st.sampled_from(values) for name, values in choices.items()}
    return draw(st.fixed_dictionaries({}, optional=optional))
