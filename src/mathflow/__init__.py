"""Prove the shapes of TensorFlow code before it runs."""

from importlib import import_module
from typing import TYPE_CHECKING

from mathflow.annotations import (
    BFloat16,
    Bool,
    Complex64,
    Complex128,
    Diagonal,
    Dim,
    Float,
    Float16,
    Float32,
    Float64,
    Int,
    Int8,
    Int16,
    Int32,
    Int64,
    LowerTriangular,
    PositiveDefinite,
    QInt8,
    QInt16,
    QInt32,
    QUInt8,
    QUInt16,
    Resource,
    String,
    Symmetric,
    Tensor,
    UInt8,
    UInt16,
    UInt32,
    UInt64,
    UpperTriangular,
    Variant,
    dims,
)
from mathflow.decorator import extern, model
from mathflow.errors import MathflowError, ShapeError, SourceError

__all__ = [
    "BFloat16",
    "Bool",
    "Complex64",
    "Complex128",
    "Diagonal",
    "Dim",
    "Float",
    "Float16",
    "Float32",
    "Float64",
    "Int",
    "Int8",
    "Int16",
    "Int32",
    "Int64",
    "LowerTriangular",
    "MathflowError",
    "PositiveDefinite",
    "QInt8",
    "QInt16",
    "QInt32",
    "QUInt8",
    "QUInt16",
    "Resource",
    "ShapeError",
    "SourceError",
    "String",
    "Symmetric",
    "Tensor",
    "UInt8",
    "UInt16",
    "UInt32",
    "UInt64",
    "UpperTriangular",
    "Variant",
    "dims",
    "extern",
    "model",
]

if TYPE_CHECKING:
    from mathflow import nn as nn
else:

    def __getattr__(name):
        # `nn` imports TensorFlow, so it is loaded only when it is asked for.
        if name == "nn":
            return import_module("mathflow.nn")
        raise AttributeError(f"module 'mathflow' has no attribute {name!r}")
