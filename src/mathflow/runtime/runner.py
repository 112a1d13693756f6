"""Calling a model: checking the arguments, choosing or making a trace, and running it."""

from __future__ import annotations

import inspect
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from mathflow.errors import MathflowError
from mathflow.runtime import assertions, entry, exporting, structures, traces
from mathflow.runtime.programs import EXPANDING, Program, Programs
from mathflow.runtime.structures import Leaf
from mathflow.runtime.traces import Shapes, Trace
from mathflow.shapes.dtypes import DType

_MOST_PLANS = 256
_MOST_FAMILIES = 64
_MOST_TRACES = 64
_Value = TypeVar("_Value")


class Plan(NamedTuple):
    """What to do with arguments of types that have been seen, and have passed the checks."""

    trace: Trace
    # For each leaf, the dtype to convert it to, if it is no tensor.
    dtypes: list[DType | None]


class Family:
    """The traces for calls that differ only in sizes."""

    def __init__(self) -> None:
        self.traces: list[Trace] = []
        self.can_relax = True


class Runner:
    """Runs a model, or a method for one instance."""

    def __init__(self, programs: Programs, instance: object) -> None:
        self.programs, self.model = programs, programs.model
        self._instance: Callable[[], object] = (
            (lambda: None) if instance is None else weakref.ref(instance)
        )
        signature = inspect.signature(self.model._function, follow_wrapped=False)
        self.signature = signature.replace(
            parameters=list(signature.parameters.values())[instance is not None :]
        )
        plain = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in self.signature.parameters.values())
        self._positional = list(self.signature.parameters) if plain else None
        self._program: Program | None = None
        self._plans: OrderedDict[Hashable, Plan] = OrderedDict()
        self._families: OrderedDict[Hashable, Family] = OrderedDict()
        self._tracing = threading.RLock()
        self._exported: list[Any] = []

    def refresh(self) -> Program:
        """Return the program for the captured values as they are now."""
        self._program = self.programs.current(self._instance())
        return self._program

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        inline = _runs_inline()
        program = self._program if self._program and not inline else self.refresh()
        leaves: list[Leaf] = []
        skeleton, structure = structures.split(
            self._bind(args, kwargs), program.entry.expected, leaves
        )  # type: ignore[arg-type]
        if inline:
            return self._run_inline(program, skeleton, leaves)
        key = (structure, _strategy(), *map(_kind, leaves), *_aliases(leaves))
        plan = self._plans.get(key) or self._plan(key, structure, skeleton, leaves)
        function = program.entry.function
        return plan.trace(
            [
                entry.convert(function, leaf, dtype)
                for leaf, dtype in zip(leaves, plan.dtypes, strict=True)
            ]
        )

    def concrete_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        function, concrete = exporting.trace(self, self.refresh(), args, kwargs)
        # A concrete function holds its maker only weakly, and SavedModel wants both.
        self._exported.append(function)
        return concrete

    def _bind(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
        if not kwargs and self._positional is not None and len(args) == len(self._positional):
            return dict(zip(self._positional, args, strict=True))
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.model.__name__}() {error}") from None
        bound.apply_defaults()
        return dict(bound.arguments)

    def _check(
        self, program: Program, skeleton: Any, leaves: list[Leaf]
    ) -> tuple[entry.Checked, list[DType | None]]:
        with EXPANDING:
            checked = program.entry.check(self._instance(), skeleton, leaves)
        return checked, [checked.dtype_for(index, leaf) for index, leaf in enumerate(leaves)]

    def _run(
        self, program: Program, skeleton: dict[str, Any], autograph: bool, *tensors: Any
    ) -> Any:
        """Run the generated function on the arguments, with these tensors in their places."""
        bound = inspect.BoundArguments(self.signature, structures.joined(skeleton, iter(tensors)))
        receiver = [self._instance()] if program.entry.is_method else []
        # A tensor where Python data was expected may be branched on, which only AutoGraph can do.
        autograph |= program.generated.graph.needs_autograph or any(
            tf.is_tensor(bound.arguments[name]) and name in program.entry.python
            for name in bound.arguments
        )
        result = program.function(autograph and not tf.executing_eagerly())(
            *receiver, *bound.args, **bound.kwargs
        )
        return structures.map_parts(result, traces.as_result)

    def _run_inline(self, program: Program, skeleton: dict[str, Any], leaves: list[Leaf]) -> Any:
        leaves = [assertions.with_known_rank(leaf) for leaf in leaves]
        checked, wanted = self._check(program, skeleton, leaves)
        tensors = [
            entry.convert(program.entry.function, *pair)
            for pair in zip(leaves, wanted, strict=True)
        ]
        tensors = assertions.enforce(self.model.__name__, checked, leaves, tensors)
        # Python may need a size that is not known. AutoGraph can still loop or branch on it.
        needed = any(
            size is None and not program.entry.may_relax(leaf, axis, len(shape))
            for leaf, shape in zip(leaves, _shapes(tensors), strict=True)
            for axis, size in enumerate(shape or ())
            if shape
        )
        run = partial(self._run, program, skeleton, needed)
        if self.model._jit is not True or tf.executing_eagerly():
            return run(*tensors)
        kept: list[Any] = []
        compiled = tf.function(
            traces.flat(run, self.model.__name__, kept.append), autograph=False, jit_compile=True
        )
        outputs = compiled(*tensors)
        return structures.joined(kept[-1], iter(outputs))

    def _plan(
        self, key: Hashable, structure: Hashable, skeleton: dict[str, Any], leaves: list[Leaf]
    ) -> Plan:
        with self._tracing:
            program = self._program or self.refresh()
            try:
                _, wanted = self._check(program, skeleton, leaves)
            except MathflowError:
                # The values that it was expanded with may have changed since.
                if self.refresh() is program:
                    raise
                return self._plan(key, structure, skeleton, leaves)
            tensors = [
                entry.convert(program.entry.function, *pair)
                for pair in zip(leaves, wanted, strict=True)
            ]
            shapes = _shapes(tensors)
            kinds = [
                (t.dtype, len(s)) if s is not None else _kind(Leaf(t, None))
                for t, s in zip(tensors, shapes, strict=True)
            ]
            related = (structure, _strategy(), *kinds, *_aliases(leaves))
            family = _remember(
                self._families, related, self._families.get(related) or Family(), _MOST_FAMILIES
            )
            trace = next((trace for trace in family.traces if trace.serves(shapes)), None)
            if trace is None and self.refresh() is not program:
                return self._plan(key, structure, skeleton, leaves)
            if trace is None:
                trace = self._trace(program, family, skeleton, leaves, tensors)
                family.traces = [*family.traces[1 - _MOST_TRACES :], trace]
            return _remember(self._plans, key, Plan(trace, wanted), _MOST_PLANS)

    def _trace(
        self,
        program: Program,
        family: Family,
        skeleton: dict[str, Any],
        leaves: list[Leaf],
        tensors: list[Any],
    ) -> Trace:
        """Trace for these shapes, but for any size on each axis that has changed and may be any."""
        shapes = _shapes(tensors)
        make = partial(
            Trace,
            self.model.__name__,
            partial(self._run, program, skeleton, False),
            tensors,
            jit=self.model._jit is True,
        )
        if family.traces and family.can_relax:
            relaxed = tuple(
                shape
                and tuple(
                    None
                    if size != before[axis] and program.entry.may_relax(leaf, axis, len(shape))
                    else size
                    for axis, size in enumerate(shape)
                )
                if before is not None
                else shape
                for leaf, shape, before in zip(
                    leaves, shapes, family.traces[-1].shapes, strict=True
                )
            )
            try:
                if relaxed != shapes:
                    return make(relaxed)
            except Exception:
                # Some op needs a size as a number. A real mistake will show again just below.
                family.can_relax = False
        return make(shapes)


def _runs_inline() -> bool:
    if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
        return True
    return bool(tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context())


def _strategy() -> object:
    return tf.distribute.get_strategy() if tf.distribute.has_strategy() else None


def _kind(leaf: Leaf) -> Hashable:
    value = leaf.value
    if isinstance(value, tf.Tensor):
        return value.dtype, tuple(value.shape)
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype, value.shape, leaf.is_data and entry.leaf_type(leaf).dtype
    if isinstance(value, tf.Variable):
        return "variable", value.dtype, value.shape, value.trainable
    kind: Hashable = tf.type_spec_from_value(value)
    return kind


def _aliases(leaves: list[Leaf]) -> list[int]:
    """Tell which variables are passed more than once."""
    variables = [id(leaf.value) for leaf in leaves if isinstance(leaf.value, tf.Variable)]
    return [variables.index(variable) for variable in variables]


def _shapes(tensors: list[Any]) -> Shapes:
    return tuple(
        tuple(t.shape) if isinstance(t, tf.Tensor) and t.shape.rank is not None else None
        for t in tensors
    )


def _remember(
    cache: OrderedDict[Hashable, _Value], key: Hashable, value: _Value, most: int
) -> _Value:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > most:
        cache.popitem(last=False)
    return value
