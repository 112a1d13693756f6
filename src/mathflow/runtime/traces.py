"""The traced graphs of a model, and the shapes that each serves."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from mathflow.runtime import direct, keras_calls, structures, thread_state
from mathflow.runtime.live import libraries
from mathflow.runtime.live.guards import OutsideState

# An input's sizes, with None for those that may be any. None for what has no plain shape.
Sizes: TypeAlias = tuple[int | None, ...] | None
Shapes: TypeAlias = tuple[Sizes, ...]
_SHAPED = (tf.Tensor, np.ndarray, np.generic)
_DATA = (bool, int, float, complex, str, bytes, np.ndarray, np.generic)


def shapes_of(inputs: Iterable[Any]) -> Shapes:
    return tuple(libraries.sizes_of(v) if isinstance(v, _SHAPED) else None for v in inputs)


def as_result(value: Any) -> Any:
    """Convert what `tf.function` would convert in a result."""
    converts = isinstance(value, _DATA) or libraries.form_of(value) == "variable"
    return tf.convert_to_tensor(value) if converts else value


class Unverified(NamedTuple):
    """A traced result, with a check to make on the graph's inputs and outputs after each run."""

    result: Any
    verify: Callable[[list[Any], list[Any]], None]


class Trace:
    """A graph for `run`. The first call traces it, so that it can make variables from its data."""

    def __init__(self, name: str, run: Callable[..., Any], shapes: Shapes, jit: bool) -> None:
        self.name, self.shapes, self.has_traced = name, shapes, False
        self.concrete: Any = None
        self._skeleton: Any = None
        # The positions of the outputs that have Keras masks, which the graph gives after them all.
        self._masked: list[int] = []
        # For a trace with dynamic sizes, what it read of the objects outside it.
        self.outside: OutsideState | None = None
        self.executor: direct.Executor | None = None
        self.verify: Callable[[list[Any], list[Any]], None] | None = None
        # No closure: TensorFlow would count the traces of all models together, and warn of them.
        flat = partial(self._flat, run)
        flat.__dict__["__name__"] = name
        self._function: Any = tf.function(flat, autograph=False, jit_compile=jit or None)

    def _flat(self, run: Callable[..., Any], *inputs: Any) -> list[Any]:
        if type(result := run(*inputs)) is Unverified:
            result, self.verify = result
        self._skeleton, outputs = structures.split_result(result)
        self.has_traced = True
        masks = {i: m for i, m in enumerate(map(keras_calls.mask_of, outputs)) if m is not None}
        self._masked = list(masks)
        return [*outputs, *masks.values()]

    def __call__(self, inputs: list[Any], fast: bool = False) -> Any:
        """Run the graph. `fast` says that `direct.is_open()`."""
        if fast and self.executor:
            outputs = self.executor.run(inputs)
        else:
            # Under a tape, even a concrete function builds graphs, for its gradient.
            with thread_state.Restored():
                outputs = (self._function or self.concrete)(*inputs)
            self.finish(inputs)
            direct.report_variables(self.concrete)
        if self.verify is not None:
            self.verify(inputs, outputs)
        is_plain = self._skeleton is structures.SLOT and not self._masked
        return outputs[0] if is_plain else self.result_of(outputs)

    def result_of(self, outputs: Sequence[Any]) -> Any:
        """Return the graph's outputs in the structure that the model returned."""
        for position, index in enumerate(self._masked, -len(self._masked)):
            keras_calls.set_mask(outputs[index], outputs[position])
        return structures.joined(self._skeleton, iter(outputs))

    def nested(self, inputs: list[Any]) -> Any:
        """Call it once, from inside another trace."""
        return self.result_of(self._function(*inputs))

    def finish(self, inputs: list[Any]) -> None:
        """Trace, unless a call has. Then let go of `run`, and of the arguments that it holds."""
        if (function := self._function) is not None:
            with thread_state.Restored():
                self.concrete = function.get_concrete_function(*self.specs(inputs))
            self.executor = direct.Executor.of(self.concrete, inputs)
            self._function = None

    @property
    def captures_variables(self) -> bool:
        """True also if a call failed before that was known."""
        captured = self.concrete and self.concrete.captured_inputs
        return captured is None or any(value.dtype == tf.resource for value in captured)

    @cached_property
    def is_seeded(self) -> bool:
        """Tell whether it draws from a stateful random op that has a seed."""
        nodes = self.nodes() if self.concrete else ()
        return any(
            node.attr[key].i for node in nodes for key in ("seed", "seed2") if key in node.attr
        )

    def nodes(self) -> Iterator[Any]:
        """Yield the definitions of its ops, and of those of the functions that it calls."""
        definition = self.concrete.graph.as_graph_def()
        yield from definition.node
        for function in definition.library.function:
            yield from function.node_def

    def specs(self, inputs: list[Any]) -> list[Any]:
        """Return the inputs with each tensor replaced by the type that this trace takes."""
        return [
            value if shape is None else tf.TensorSpec(shape, value.dtype)
            for value, shape in zip(inputs, self.shapes, strict=True)
        ]

    def serves(self, shapes: Shapes) -> bool:
        return all(
            own is None
            or given is None
            or all(size is None or size == other for size, other in zip(own, given, strict=True))
            for own, given in zip(self.shapes, shapes, strict=True)
        )

    def widened(self, shapes: Shapes, may_vary: Callable[[int, int, int], bool]) -> Shapes:
        """Free each size that differs from this trace's, if `may_vary(input, axis, rank)`."""

        def sizes(index: int, new: tuple[int | None, ...], old: Sizes) -> Iterator[int | None]:
            for axis, (size, before) in enumerate(zip(new, old or new, strict=True)):
                yield None if size != before and may_vary(index, axis, len(new)) else size

        return tuple(
            new and tuple(sizes(index, new, old))
            for index, (new, old) in enumerate(zip(shapes, self.shapes, strict=True))
        )
