"""Concrete functions, and the `tf.function` that stands for a model in a SavedModel."""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Hashable, Mapping
from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np
import tensorflow as tf

from mathflow.errors import MathflowError
from mathflow.runtime import structures, thread_state
from mathflow.runtime.live import libraries
from mathflow.runtime.structures import Expected, Leaf, SplitArguments
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Tensor

# A value or a `tf.TypeSpec` for each parameter.
Arguments: TypeAlias = dict[str, Any]
_MOST_CALLS = 64
_SAVABLE = (type(None), bool, int, float, str)


class Exporter:
    """Traces a model for other tools. `call` runs it inside the graph that is being traced."""

    def __init__(
        self,
        name: str,
        signature: inspect.Signature,
        call: Callable[[tuple[Any, ...], dict[str, Any]], Any],
    ) -> None:
        bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
        self._name, self._signature, self._call = name, inspect.Signature(bare), call
        # For each call that was traced, its arguments with general sizes and with its own.
        self._calls: dict[Hashable, tuple[Arguments, Arguments]] = {}
        self._saved: Any = None

    def record(self, call: SplitArguments) -> None:
        """Learn of a call that SavedModel is to serve, as it serves a `tf.function`'s traces."""
        with suppress(TypeError):
            parts = tf.nest.flatten(call.skeleton)
            if all(part is structures.SLOT or type(part) in _SAVABLE for part in parts):
                exact = _specs_of(call.values)
                key = call.structure, *exact
                if key not in self._calls and len(self._calls) < _MOST_CALLS:
                    general = map(_generalised, exact, call.leaves)
                    self._calls[key], self._saved = (call.joined(general), call.joined(exact)), None

    def concrete_function(self, given: Arguments, expected: Mapping[str, Expected]) -> Any:
        """Trace for the given arguments, and for all that the others' annotations admit."""
        leaves: list[Leaf] = []
        skeleton, _ = structures.split(given, expected, leaves)
        given = structures.joined(skeleton, map(_input, leaves))
        return self._trace(self._function(), self._required(expected, given) | given)

    def for_saved_model(
        self, expected: Callable[[], Mapping[str, Expected]], holder: object
    ) -> Any:
        """Return a `tf.function` that is traced for the annotations and for the calls so far."""
        if self._saved is None:
            calls = self._calls.copy()
            try:
                function = self._traced_for_saving(expected(), holder)
                if not calls:
                    # A method that nobody has used must not make the whole save fail.
                    _check_tracked(function, holder)
            except Exception as error:
                warnings.warn(f"`{self._name}` is not saved: {error}", stacklevel=1)
                function = self._function()
            self._calls, self._saved = calls, function
        return self._saved

    def _traced_for_saving(self, expected: Mapping[str, Expected], holder: object) -> Any:
        wanted: list[tuple[Arguments, ...]] = [*self._calls.values()]
        with suppress(MathflowError):
            bound = inspect.BoundArguments(self._signature, self._required(expected, {}))
            specs, by_position = bound.args, not bound.kwargs
            bound.apply_defaults()
            wanted.insert(0, (annotated := bound.arguments,))
            # With an `input_signature` it can be `serving_default`, but can have no other trace.
            is_enough = all(_serves(annotated, choices[-1]) for choices in wanted)
            if is_enough and by_position and not _has_signature(holder):
                with suppress(Exception):
                    self._trace(function := self._function(specs), {})
                    return function
        function, traced, failure = self._function(), list[Arguments](), None
        for choices in wanted:
            for arguments in choices:
                if any(_serves(done, choices[-1]) for done in traced):
                    break
                try:
                    self._trace(function, arguments)
                    traced.append(arguments)
                except Exception as error:
                    # The body may need a size as a number. The call's own sizes are tried next.
                    failure = error
        if failure and not traced:
            raise failure
        return function

    def _function(self, input_signature: tuple[Any, ...] | None = None) -> Any:
        def serve(*args: Any, **kwargs: Any) -> Any:
            return self._call(args, kwargs)

        serve.__name__ = self._name
        serve.__dict__["__signature__"] = self._signature
        return tf.function(serve, input_signature, autograph=False)

    def _trace(self, function: Any, arguments: Arguments) -> Any:
        bound = inspect.BoundArguments(self._signature, arguments)
        with thread_state.Restored():
            return function.get_concrete_function(*bound.args, **bound.kwargs)

    def _required(self, expected: Mapping[str, Expected], given: Arguments) -> Arguments:
        return {
            name: _spec(expected[name], name)
            for name, p in self._signature.parameters.items()
            if p.default is p.empty and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
            if name not in given
        }


def _has_signature(holder: object) -> bool:
    """Tell whether an object has a function of TensorFlow's own that can be `serving_default`."""
    scopes = (getattr(holder, "__dict__", {}), *map(vars, type(holder).__mro__))
    kinds = tf.types.experimental
    return any(
        issubclass(type(value), kinds.ConcreteFunction)
        or (issubclass(type(value), kinds.PolymorphicFunction) and value.input_signature)
        for scope in scopes
        for value in scope.values()
    )


def _check_tracked(function: Any, holder: object) -> None:
    if not isinstance(holder, tf.__internal__.tracking.Trackable):
        return
    held = tf.train.TrackableView(holder).descendants()
    tracked = {id(part.value if libraries.is_keras(part, "Variable") else part) for part in held}
    for concrete in function._list_all_concrete_functions():
        for variable in concrete.variables:
            # A distributed variable is tracked as a whole, and captured by its parts.
            if id(variable) not in tracked and not hasattr(variable, "_distributed_container"):
                raise MathflowError(f"it uses `{variable.name}`, which its object does not hold")


def _specs_of(values: list[Any]) -> list[Any]:
    """A variable's spec must say which of the variables passed it is."""
    numbers: dict[int, int] = {}
    specs = map(tf.type_spec_from_value, values)
    return [
        type(spec)(spec.shape, spec.dtype, spec.trainable, numbers.setdefault(id(v), len(numbers)))
        if isinstance(v, tf.Variable)
        else spec
        for v, spec in zip(values, specs, strict=True)
    ]


def _serves(traced: Arguments, call: Arguments) -> bool:
    def admits(own: Any, given: Any) -> bool:
        if type(own) is type(given) is tf.TensorSpec:
            return bool(own.dtype == given.dtype and given.shape.is_subtype_of(own.shape))
        return type(own) is type(given) and bool(own == given)

    try:
        return all(tf.nest.flatten(tf.nest.map_structure(admits, traced, call)))
    except (TypeError, ValueError):
        return False


def _generalised(spec: Any, leaf: Leaf) -> Any:
    if type(spec) is not tf.TensorSpec or not leaf.expected or spec.shape.rank is None:
        return spec
    sizes = _sizes(leaf.expected)
    if sizes is None:
        # Under `...` only the first axis is freed: the last ones often size a layer's weights.
        sizes = [None, *spec.shape[1:]][: spec.shape.rank]
    return tf.TensorSpec(sizes, spec.dtype)


def _input(leaf: Leaf) -> Any:
    """Let an array or a list stand for a tensor of the annotated dtype."""
    is_array = isinstance(leaf.value, np.ndarray | np.generic)
    if is_array and leaf.expected and not leaf.expected.dtype.generic:
        return tf.TensorSpec(leaf.value.shape, leaf.expected.dtype.name)
    return tf.convert_to_tensor(leaf.value.tolist()) if leaf.is_data else leaf.value


def _sizes(expected: Tensor) -> list[int | None] | None:
    sizes = [axis.value for axis in expected.shape if isinstance(axis, Size)]
    return None if expected.rank is None else sizes


def _spec(expected: Expected, name: str) -> Any:
    """Return the `tf.TensorSpec`s that admit all that an annotation does."""
    if isinstance(expected, Tensor) and not expected.dtype.generic:
        return tf.TensorSpec(_sizes(expected), expected.dtype.name, name)
    if isinstance(expected, dict) and all(isinstance(key, int) for key in expected):
        return tuple(_spec(part, f"{name}_{index}") for index, part in expected.items())
    raise MathflowError(
        f"the annotation of `{name}` does not fix what to trace with:"
        " pass a value or a `tf.TensorSpec` for it to `get_concrete_function`"
    )
