"""Calling a model: checking the arguments, choosing or making a trace, and running it.

Arguments are checked once for each combination of types, and a `Plan` remembers the outcome.
"""

from __future__ import annotations

import inspect
import operator
import threading
import weakref
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from mathflow.errors import MathflowError
from mathflow.runtime import (
    assertions,
    compiling,
    conversions,
    direct,
    exporting,
    libraries,
    structures,
    traces,
)
from mathflow.runtime.conversions import Conversion
from mathflow.runtime.entry import Checked
from mathflow.runtime.programs import EXPANDING, Program, Programs
from mathflow.runtime.structures import Leaf
from mathflow.runtime.traces import Trace

_MOST_PLANS = 256
_MOST_FAMILIES = 64
_MOST_TRACES = 64
_Value = TypeVar("_Value")


class Call(NamedTuple):
    """A call's arguments by parameter, taken apart. `structure` tells skeletons apart."""

    skeleton: dict[str, Any]
    structure: Hashable
    leaves: list[Leaf]


class Plan(NamedTuple):
    """What to do with arguments of types that have passed the checks."""

    run: Trace | compiling.Race
    conversions: list[Conversion | None]


@dataclass
class Family:
    """The traces for calls that differ only in sizes."""

    traces: list[Trace] = field(default_factory=list)
    can_relax: bool = True


class Runner:
    """Runs a model, or a method for one instance."""

    def __init__(self, programs: Programs, instance: object) -> None:
        self.programs, self.model = programs, programs.model
        self._instance: Callable[[], object] = (
            (lambda: None) if instance is None else weakref.ref(instance)
        )
        signature = inspect.signature(self.model._function, follow_wrapped=False)
        parameters = list(signature.parameters.values())[instance is not None :]
        self.signature = signature.replace(parameters=parameters)
        plain = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        self._positional = list(self.signature.parameters) if plain else None
        self._program: Program | None = None
        # The caches are read freely, and changed only under the lock.
        self._lock = threading.RLock()
        self._shortcuts: dict[Hashable, Trace | compiling.Race] = {}
        self._plans: dict[Hashable, Plan] = {}
        self._families: dict[Hashable, Family] = {}

    def refresh(self) -> Program:
        """Return the program for the captured values as they are now."""
        self._program = program = self.programs.current(self._instance())
        return program

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not direct.is_open():
            if _runs_inline():
                return self._call_inline(args, kwargs)
            return self._call_planned(args, kwargs, fast=False)[0]
        tensors: list[Any] = []
        types = direct.describe((*args, *kwargs.values()) if kwargs else args, tensors)
        key = (types, *kwargs)
        if (run := self._shortcuts.get(key)) is not None:
            return run(tensors, True)
        result, plan, inputs = self._call_planned(args, kwargs, fast=True)
        # A shortcut feeds the arguments as they come, so none may need converting or reordering.
        if types is not None and _same(inputs, tensors) and self._in_order(kwargs):
            with self._lock:
                _remember(self._shortcuts, key, plan.run, _MOST_PLANS)
        return result

    def concrete_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = self._bound(self.signature.bind_partial, args, kwargs)
        expected = self.refresh().entry.expected
        return exporting.trace(self.model.__name__, self._call_inline, given, expected)

    def _bound(
        self,
        bind: Callable[..., inspect.BoundArguments],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> inspect.BoundArguments:
        try:
            return bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.model.__name__}() {error}") from None

    def _in_order(self, kwargs: dict[str, Any]) -> bool:
        return not kwargs or [*kwargs] == [n for n in self.signature.parameters if n in kwargs]

    def _split(self, program: Program, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Call:
        if not kwargs and self._positional is not None and len(args) == len(self._positional):
            arguments = dict(zip(self._positional, args, strict=True))
        else:
            bound = self._bound(self.signature.bind, args, kwargs)
            bound.apply_defaults()
            arguments = bound.arguments
        leaves: list[Leaf] = []
        return Call(*structures.split(arguments, program.entry.expected, leaves), leaves)

    def _check(self, program: Program, call: Call) -> Checked:
        with EXPANDING:
            return program.entry.check(self._instance(), call.skeleton, call.leaves)

    def _joined(self, skeleton: dict[str, Any], tensors: Iterable[Any]) -> inspect.BoundArguments:
        return inspect.BoundArguments(self.signature, structures.joined(skeleton, iter(tensors)))

    def _run(
        self, program: Program, skeleton: dict[str, Any], autograph: bool, *tensors: Any
    ) -> Any:
        """Run the generated function on the arguments, with these tensors in their places."""
        bound = self._joined(skeleton, tensors)
        receiver = [self._instance()] if program.entry.is_method else []
        # A tensor where Python data was expected may be branched on, which only AutoGraph can do.
        autograph |= program.generated.graph.needs_autograph or any(
            tf.is_tensor(bound.arguments.get(name)) for name in program.entry.python
        )
        function = program.function(autograph and not tf.executing_eagerly())
        result = function(*receiver, *bound.args, **bound.kwargs)
        return structures.map_parts(result, traces.as_result)

    def _call_inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        program = self.refresh()
        call = self._split(program, args, kwargs)
        call = call._replace(leaves=[assertions.with_known_rank(leaf) for leaf in call.leaves])
        checked = self._check(program, call)
        tensors = conversions.converted(call.leaves, checked.conversions())
        tensors = assertions.enforce(checked, self.model.__name__ + program.signature, tensors)
        # Python may need a size that is not known. AutoGraph can still loop or branch on it.
        shapes = traces.shapes_of(tensors)
        autograph = any(
            size is None and not program.entry.may_relax(leaf, axis, len(sizes or ()))
            for leaf, sizes in zip(call.leaves, shapes, strict=True)
            for axis, size in enumerate(sizes or ())
        )
        run = partial(self._run, program, call.skeleton, autograph)
        if self.model._jit is not True or tf.executing_eagerly():
            return run(*tensors)
        # The assertions above stay outside what is compiled.
        return Trace(self.model.__name__, run, shapes, jit=True).nested(tensors)

    def _call_planned(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], fast: bool
    ) -> tuple[Any, Plan, list[Any]]:
        """Return the result, the plan that gave it, and the inputs that the plan was fed."""
        call = self._split(self._program or self.refresh(), args, kwargs)
        setting = call.structure, None if fast else _strategy(), *_aliases(call.leaves)
        key = setting, *map(_type_key, call.leaves)
        if (plan := self._plans.get(key)) is not None:
            inputs = conversions.converted(call.leaves, plan.conversions)
            return plan.run(inputs, fast), plan, inputs
        with self._lock:
            family, trace, wanted, inputs = self._admit(call, setting)
        plan = Plan(compiling.Race(trace) if self.model._jit == "auto" else trace, wanted)
        try:
            return plan.run(inputs, fast), plan, inputs
        finally:
            with self._lock:
                if trace.has_traced:
                    _remember(self._plans, key, plan, _MOST_PLANS)
                elif trace in family.traces:
                    family.traces.remove(trace)

    def _admit(
        self, call: Call, setting: Hashable
    ) -> tuple[Family, Trace, list[Conversion | None], list[Any]]:
        """Check arguments of new types, and find or make a trace that serves them."""
        program = self._program or self.refresh()
        try:
            checked = self._check(program, call)
        except MathflowError:
            # The values that it was expanded with may have changed since.
            if self.refresh() is program:
                raise
            return self._admit(call, setting)
        wanted = checked.conversions()
        inputs = conversions.converted(call.leaves, wanted)
        shapes = traces.shapes_of(inputs)
        kinds = (
            _type_key(Leaf(value, None)) if sizes is None else (value.dtype, len(sizes))
            for value, sizes in zip(inputs, shapes, strict=True)
        )
        family = self._family((setting, *kinds))
        trace = next((trace for trace in family.traces if trace.serves(shapes)), None)
        if trace is None:
            if self.refresh() is not program:
                return self._admit(call, setting)
            trace = self._trace(program, family, call, checked, inputs)
            family.traces.append(trace)
            if len(family.traces) > _MOST_TRACES:
                self._forget([family.traces.pop(0)])
        return family, trace, wanted, inputs

    def _family(self, key: Hashable) -> Family:
        family = self._families.pop(key, None) or Family()
        if dropped := _remember(self._families, key, family, _MOST_FAMILIES):
            self._forget(dropped.traces)
        return family

    def _forget(self, dropped: list[Trace]) -> None:
        def is_kept(run: Trace | compiling.Race) -> bool:
            return (run if isinstance(run, Trace) else run.graph) not in dropped

        self._plans = {key: plan for key, plan in self._plans.items() if is_kept(plan.run)}
        self._shortcuts = {key: run for key, run in self._shortcuts.items() if is_kept(run)}

    def _trace(
        self, program: Program, family: Family, call: Call, checked: Checked, inputs: list[Any]
    ) -> Trace:
        """Trace for these shapes, but for any size on each axis that has changed and may be any."""
        name, jit, shapes = self.model.__name__, self.model._jit is True, traces.shapes_of(inputs)
        run = partial(self._run, program, call.skeleton, False)
        if checked.ev.solver.requirements and any(map(_has_open_shape, inputs)):
            # A variable's size is not fixed, so only a run can check it.
            def checked_run(*given: Any) -> Any:
                bound = self._joined(call.skeleton, given)
                return self._call_inline(bound.args, bound.kwargs)

            return Trace(name, checked_run, shapes, jit=False)
        if family.traces and family.can_relax:
            relaxed = family.traces[-1].widened(
                shapes, lambda index, *place: program.entry.may_relax(call.leaves[index], *place)
            )
            if relaxed != shapes:
                trace = Trace(name, run, relaxed, jit)
                if _works(trace, inputs, jit):
                    return trace
                family.can_relax = False
        return Trace(name, run, shapes, jit)


def _has_open_shape(value: Any) -> bool:
    return isinstance(value, tf.Variable) and not value.shape.is_fully_defined()


def _works(relaxed: Trace, inputs: list[Any], jit: bool) -> bool:
    try:
        relaxed.finish(inputs)
    except Exception:
        # Some op needs a size as a number. A real mistake shows again in the exact trace.
        return False
    # With exact sizes a check is made in Python. As an assertion, XLA would drop it.
    return not jit or all(node.op != "Assert" for node in compiling.nodes(relaxed))


def _runs_inline() -> bool:
    if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
        return True
    return bool(tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context())


def _strategy() -> object:
    return tf.distribute.get_strategy() if tf.distribute.has_strategy() else None


def _type_key(leaf: Leaf) -> Hashable:
    value = leaf.value
    if isinstance(value, tf.Tensor):
        return direct.type_key(value)
    if isinstance(value, (np.ndarray, np.generic)):
        return "array", value.dtype, value.shape, leaf.is_data and conversions.natural_dtype(leaf)
    if isinstance(value, tf.Variable):
        return "variable", value.dtype, libraries.sizes_of(value), value.trainable
    spec: Hashable = tf.type_spec_from_value(value)
    return spec


def _aliases(leaves: list[Leaf]) -> list[int]:
    """Tell which variables are passed more than once."""
    first: dict[int, int] = {}
    variables = (leaf.value for leaf in leaves if isinstance(leaf.value, tf.Variable))
    return [first.setdefault(id(variable), len(first)) for variable in variables]


def _same(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))


def _remember(
    cache: dict[Hashable, _Value], key: Hashable, value: _Value, most: int
) -> _Value | None:
    """Add an entry. Return the oldest, if it had to make way."""
    cache[key] = value
    return cache.pop(next(iter(cache))) if len(cache) > most else None
