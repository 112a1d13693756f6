"""Lookup tables."""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import tensors
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.registry import implements, stands_for
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.tensor import Form, Tensor


@dataclass(frozen=True)
class Table(LibraryObject):
    """Gives a value for each key."""

    dtype: DType

    def attribute(self, ev: Evaluator, name: str) -> Value:
        return self if name == "lookup" else UNBOUND

    def call(self, ev: Evaluator, call: Invocation) -> Value:
        keys = call.args[0] if call.args else None
        if not isinstance(keys, Tensor):
            return NotImplemented
        form: Form = keys.form if keys.form in ("ragged", "sparse") else "tensor"
        return Tensor(self.dtype, keys.shape, form)


@implements("Table.__getitem__")
def _item(ev: Evaluator, call: Invocation, table: Table, keys: Value) -> Value:
    return table.call(ev, call.passing(keys))


@implements("tf.lookup.StaticHashTable")
def _hash_table(
    ev: Evaluator, call: Invocation, initializer: Value, default_value: Value, **options: Value
) -> Value:
    return initializer if isinstance(initializer, Table) else Table(dtypes.ANY)


stands_for(Table(dtypes.INT64), "tf.lookup.StaticVocabularyTable")


@implements("tf.lookup.KeyValueTensorInitializer")
def _pairs(
    ev: Evaluator,
    call: Invocation,
    keys: Value,
    values: Value,
    key_dtype: Value = None,
    value_dtype: Value = None,
) -> Value:
    with ev.quietly():
        made = tensors.apply_named(ev, "tf.convert_to_tensor", call.passing(values))
    dtype = value_dtype or (made.dtype if isinstance(made, Tensor) else None)
    return Table(dtype if isinstance(dtype, DType) else dtypes.ANY)
