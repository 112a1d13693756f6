"""`tf.data` pipelines, lookup tables, and the Keras layers that look strings up."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow.frontend.library import implements, training
from mathflow.frontend.library.control import as_tensors
from mathflow.frontend.library.iteration import as_size
from mathflow.frontend.semantics import calls, containers
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import Invocation, List, Method, Special, Value
from mathflow.ops.literals import Repeated
from mathflow.shapes import dtypes
from mathflow.shapes.dtypes import DType
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator

_KEEP_ELEMENTS = ("shuffle", "repeat", "take", "skip", "cache", "prefetch", "shard")


@dataclass(frozen=True, eq=False)
class Dataset(Special):
    element: Value

    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name in ("batch", "map"):
            return Method(_batch, self) if name == "batch" else Method(_map, self)
        return Method(_same_elements, self) if name in _KEEP_ELEMENTS else UNBOUND

    def items(self, ev: Evaluator) -> Repeated:
        # In a graph, only AutoGraph can loop over a dataset.
        ev.needs_autograph = ev.frame.context.branches_on_tensors = True
        return Repeated(self.element, Size.fresh())


def _reshaped(ev: Evaluator, element: Value, change: Callable[[Shape], Shape]) -> Value:
    found = list(containers.leaves(element))
    if not all(isinstance(leaf, Tensor) and leaf.rank is not None for leaf in found):
        return NotImplemented

    def changed(leaf: Value) -> Value:
        return leaf.with_shape(change(leaf.shape)) if isinstance(leaf, Tensor) else leaf

    return Dataset(containers.map_leaves(ev, element, changed))


@implements("tf.data.Dataset.from_tensor_slices")
def _slices(ev: Evaluator, call: Invocation, tensors: Value) -> Value:
    # A list is one tensor here, where a tuple or a dict is several.
    if any(isinstance(part, List) for part in (tensors, *containers.parts(tensors))):
        return NotImplemented
    return _reshaped(ev, tensors, lambda shape: shape[1:])


@implements("tf.data.Dataset.range")
def _range(ev: Evaluator, call: Invocation, *bounds: Value) -> Value:
    calls.show(ev, bounds)
    return Dataset(Tensor.of(dtypes.INT64))


def _same_elements(
    ev: Evaluator, call: Invocation, dataset: Dataset, /, *args: Value, **kwargs: Value
) -> Value:
    calls.show(ev, call.values)
    return dataset


def _batch(
    ev: Evaluator,
    call: Invocation,
    dataset: Dataset,
    batch_size: Value,
    drop_remainder: Value = False,
    **options: Value,
) -> Value:
    calls.show(ev, batch_size)
    size = as_size(batch_size).loosened() if drop_remainder is True else Size.fresh()
    return _reshaped(ev, dataset.element, lambda shape: (size, *shape))


def _map(
    ev: Evaluator,
    call: Invocation,
    dataset: Dataset,
    map_func: Value,
    num_parallel_calls: Value = None,
    **options: Value,
) -> Value:
    element = dataset.element
    ev.needs_autograph = True
    result = ev.call(map_func, call.passing(*element if isinstance(element, tuple) else [element]))
    result = tuple(containers.parts(result)) if isinstance(result, List) else result
    return _reshaped(ev, as_tensors(ev, result, call.node), lambda shape: shape)


@dataclass(frozen=True)
class Table(Special):
    """Gives a value for each key. With `tokens`, it gives a row of that many."""

    dtype: DType
    tokens: Size | None = None

    def attribute(self, ev: Evaluator, name: str) -> Value:
        known = {"lookup": self, "adapt": Method(training.nothing, None)}
        known["vocabulary_size"] = Method(lambda ev, call, table: Size.fresh(), self)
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


@implements("tf.lookup.StaticVocabularyTable")
def _vocabulary(ev: Evaluator, call: Invocation, /, *args: Value, **kwargs: Value) -> Value:
    return Table(dtypes.INT64)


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
