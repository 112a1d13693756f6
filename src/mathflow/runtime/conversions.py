"""The types of arguments, and turning arrays into tensors without losing a number."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from mathflow.runtime import direct
from mathflow.runtime.live import libraries
from mathflow.runtime.structures import Leaf
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Batch, Tensor

_USUAL = {"float": dtypes.FLOAT32, "int": dtypes.INT32}


def type_of(leaf: Leaf) -> Tensor:
    value = leaf.value
    if not hasattr(value, "shape") or not hasattr(value, "dtype"):
        return Tensor(dtypes.ANY, (Batch(),))
    tensor = libraries.type_of(value, libraries.form_of(value) or "tensor")
    if tensor.rank is None and leaf.expected:
        # Each size that the annotation places around `...` gets a symbol, for the run to check.
        axes = (Batch() if isinstance(a, Batch) else Size.fresh() for a in leaf.expected.shape)
        return tensor.with_shape(list(axes))
    return replace(tensor, dtype=natural_dtype(leaf), form="literal") if leaf.is_data else tensor


def natural_dtype(leaf: Leaf) -> DType:
    """Return the dtype that a list or a scalar has, if no annotation gives it another."""
    array = leaf.value
    if not array.size and leaf.expected and leaf.expected.dtype != dtypes.ANY:
        wanted = leaf.expected.dtype
        return _USUAL[wanted.kind] if wanted.generic else wanted
    if array.dtype.kind == "f":
        return dtypes.FLOAT32
    if array.dtype.kind in "iu":
        fits = not array.size or -(2**31) <= array.min() <= array.max() < 2**31
        return dtypes.INT32 if fits else dtypes.INT64
    return libraries.dtype_of(array.dtype)


class Conversion(NamedTuple):
    """Makes arrays tensors of one dtype. `overflow` gives the error for a number that is lost."""

    dtype: DType
    overflow: Callable[[object], Exception]

    def __call__(self, value: Any) -> Any:
        array, dtype = np.asarray(value), self.dtype
        if dtype.generic or dtype.kind in ("string", "quantized"):
            return tf.convert_to_tensor(array, None if dtype.generic else dtype.name)
        target = _numpy_dtype(dtype.name)
        if array.dtype == target:
            return direct.as_tensor(array)
        with np.errstate(over="ignore"):
            converted = array.astype(target)
        exact = dtype.kind == "int"
        lost = converted != array if exact else np.isfinite(converted) != np.isfinite(array)
        if lost.any():
            raise self.overflow(array[lost].flat[0])
        return direct.as_tensor(converted)


@cache
def _numpy_dtype(name: str) -> Any:
    return np.dtype(tf.as_dtype(name).as_numpy_dtype)


# By the index of each leaf that is no tensor yet.
Conversions: TypeAlias = dict[int, Conversion]


def converted(values: list[Any], conversions: Conversions) -> list[Any]:
    tensors = values.copy()
    for index, convert in conversions.items():
        tensors[index] = convert(values[index])
    return tensors
