"""Lookup tables, and the Keras layers that look strings up."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow.frontend.library.common import as_size
from mathflow.frontend.library.registry import implements, returning, stands_for
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import Invocation, Special, Value
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


@dataclass(frozen=True)
class Table(Special):
    """Gives a value for each key. With `tokens`, it gives a row of that many."""

    dtype: DType
    tokens: Size | None = None

    def attribute(self, ev: Evaluator, name: str) -> Value:
        known = {
            "lookup": self,
            "adapt": returning(None),
            "vocabulary_size": returning(Size.fresh()),
        }
        return known.get(name, UNBOUND)

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        keys = call.args[0] if call.args else None
        if not isinstance(keys, Tensor) or (self.tokens is not None and keys.rank != 1):
            return NotImplemented
        shape = keys.shape if self.tokens is None else (*keys.shape, self.tokens)
        return Tensor(
            self.dtype, shape, keys.form if keys.form in ("ragged", "sparse") else "tensor"
        )


@implements("tf.lookup.StaticHashTable")
def _hash_table(ev: Evaluator, call: Invocation, initializer: Value, default_value: Value) -> Value:
    return initializer if isinstance(initializer, Table) else Table(dtypes.ANY)


@implements("tf.lookup.KeyValueTensorInitializer")
def _pairs(
    ev: Evaluator,
    call: Invocation,
    keys: Value,
    values: Value,
    key_dtype: Value = None,
    value_dtype: Value = None,
) -> Value:
    dtype = value_dtype or (values.dtype if isinstance(values, Tensor) else None)
    return Table(dtype if isinstance(dtype, DType) else dtypes.ANY)


@implements(*(f"tf.keras.layers.{name}" for name in ("StringLookup", "IntegerLookup", "Hashing")))
def _lookup(
    ev: Evaluator,
    call: Invocation,
    size: Value = None,
    /,
    *,
    output_mode: Value = "int",
    **options: Value,
) -> Value:
    dtype = dtypes.ANY if {"invert", "dtype"} & options.keys() else dtypes.INT64
    return Table(dtype) if output_mode == "int" else NotImplemented


@implements("tf.keras.layers.TextVectorization")
def _vectorizer(
    ev: Evaluator,
    call: Invocation,
    max_tokens: Value = None,
    *,
    output_mode: Value = "int",
    output_sequence_length: Value = None,
    **options: Value,
) -> Value:
    if output_mode != "int" or {"ragged", "split"} & options.keys():
        return NotImplemented
    length = output_sequence_length
    return Table(dtypes.INT64, Size.fresh() if length is None else as_size(length).loosened())


stands_for(Table(dtypes.INT64), "tf.lookup.StaticVocabularyTable")
