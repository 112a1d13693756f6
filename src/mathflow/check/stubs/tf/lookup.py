"""Lookup tables, and the Keras layers that look strings up."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import tensors
from mathflow.check.state.store import UNBOUND
from mathflow.check.state.values import Invocation, Value
from mathflow.check.stubs.common import as_size
from mathflow.check.stubs.registry import implements, returning, stands_for
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor


@dataclass(frozen=True)
class Table(LibraryObject):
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


LAYERS = tuple(
    f"tf.keras.layers.{title}"
    for title in ("StringLookup", "IntegerLookup", "Hashing", "TextVectorization")
)


def of_layer(name: str, settings: dict[str, Value]) -> Table | None:
    """Return one of `LAYERS`, if these arguments make it give an index for each key."""
    if settings.get("output_mode", "int") != "int":
        return None
    if not name.endswith(".TextVectorization"):
        plain = not settings.get("invert") and settings.get("dtype") in (None, "int64")
        return Table(dtypes.INT64 if plain else dtypes.ANY)
    if settings.get("ragged") or settings.get("split", "whitespace") not in (
        "whitespace",
        "character",
    ):
        return None
    length = settings.get("output_sequence_length")
    return Table(dtypes.INT64, Size.fresh() if length is None else as_size(length).loosened())


def _layer(
    name: str, ev: Evaluator, call: Invocation, size: Value = None, /, **settings: Value
) -> Value:
    return of_layer(name, settings) or NotImplemented


for _name in LAYERS:
    implements(_name)(partial(_layer, _name))
