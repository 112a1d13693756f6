"""Calling a model: checking the arguments, choosing or making a trace, and running it."""

from __future__ import annotations

import inspect
import operator
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import partial
from typing import Any

import tensorflow as tf

from mathflow.errors import MathflowError
from mathflow.runtime import (
    assertions,
    conversions,
    direct,
    exporting,
    introspection,
    keras_inputs,
    plans,
    results,
    structures,
    traces,
)
from mathflow.runtime.auto.racing import Race
from mathflow.runtime.entry import Checked
from mathflow.runtime.plans import Family, Gate, Plan
from mathflow.runtime.programs import EXPANDING, Program, Programs
from mathflow.runtime.structures import Leaf, SplitArguments
from mathflow.runtime.traces import Trace, Unverified


class Runner:
    """Runs a model, or a method for one instance."""

    def __init__(self, programs: Programs, instance: object) -> None:
        self.programs, self.model = programs, programs.model
        self._instance: Callable[[], object] = (
            (lambda: None) if instance is None else weakref.ref(instance)
        )
        signature = introspection.signature(self.model._function, follow_wrapped=False)
        parameters = list(signature.parameters.values())[instance is not None :]
        self.signature = signature.replace(parameters=parameters)
        plain = all(p.kind is p.POSITIONAL_OR_KEYWORD for p in parameters)
        self._positional = list(self.signature.parameters) if plain else None
        self._program: Program | None = None
        self._memory = plans.Memory()
        # By the ids of the variables passed, once a trace may depend on which they are.
        self._memories: dict[Hashable, plans.Memory] | None = None
        self._exporter = exporting.Exporter(self.model.__name__, self.signature, self._call_inline)

    def refresh(self) -> Program:
        """Return the program for the captured values as they are now."""
        self._program = program = self.programs.current(self._instance())
        return program

    def call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not direct.is_open():
            if _runs_inline():
                return self._call_inline(args, kwargs)
            return self._call_planned(args, kwargs, fast=False)[0]
        given: list[Any] = []
        types = direct.describe((*args, *kwargs.values()) if kwargs else args, given)
        key = (types, *kwargs) if kwargs else types
        if (plan := self._memory.shortcuts.get(key)) is not None:
            wanted = plan.conversions
            return plan.run(conversions.converted(given, wanted) if wanted else given, True)
        result, plan, call = self._call_planned(args, kwargs, fast=True)
        # A shortcut feeds the arguments as they come, so none may need stacking or reordering.
        if types is not None and _same(call.values, given) and self._in_order(kwargs):
            self._memory.keep(self._memory.shortcuts, key, plan)
        return result

    def concrete_function(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        given = self._bound(self.signature.bind_partial, args, kwargs)
        return self._exporter.concrete_function(given.arguments, self.refresh().entry.expected)

    def for_saved_model(self) -> Any:
        exporter = self._exporter
        if exporter.saved is None:
            expected, is_first = (
                self.refresh().entry.expected,
                not exporting.has_signature(self._instance()),
            )
            exporter.saved = exporter.for_saved_model(expected, as_signature=is_first)
        return exporter.saved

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

    def _split(
        self, program: Program, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> SplitArguments:
        if not kwargs and self._positional is not None and len(args) == len(self._positional):
            arguments = dict(zip(self._positional, args, strict=True))
        else:
            bound = self._bound(self.signature.bind, args, kwargs)
            bound.apply_defaults()
            arguments = bound.arguments
        leaves: list[Leaf] = []
        return SplitArguments(*structures.split(arguments, program.entry.expected, leaves), leaves)

    def _check(self, program: Program, call: SplitArguments) -> Checked:
        with EXPANDING:
            return program.entry.check(self._instance(), call.skeleton, call.leaves)

    def _run(self, program: Program, call: SplitArguments, autograph: bool, *tensors: Any) -> Any:
        """Run the generated function on the arguments, with these tensors in their places."""
        bound = inspect.BoundArguments(self.signature, call.joined(tensors))
        receiver = [self._instance()] if program.entry.is_method else []
        # A tensor where Python data was expected may be branched on, which only AutoGraph can do.
        autograph |= program.generated.graph.needs_autograph or any(
            isinstance(bound.arguments.get(name), tf.Tensor | tf.Variable)
            for name in program.entry.python
        )
        function = program.function(autograph and not tf.executing_eagerly())
        result = function(*receiver, *bound.args, **bound.kwargs)
        return structures.map_parts(result, traces.as_result)

    def _run_in_trace(self, program: Program, call: SplitArguments, *tensors: Any) -> Any:
        self._exporter.record(call.with_values(tensors))
        if program.result is None:
            return self._run(program, call, False, *tensors)
        checked = self._check(program, call.with_values(tensors))
        result = self._run(program, call, False, *tensors)
        with EXPANDING:
            results.check(checked, program.result, result)
        outputs = structures.split_result(result)[1]
        verify = results.OpenSizes(checked, program.title, [*tensors, *outputs])
        return Unverified(result, verify) if verify else result

    def _call_inline(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        debugging = tf.executing_eagerly() and tf.config.functions_run_eagerly()
        program = self.programs.current(self._instance(), True) if debugging else self.refresh()
        call = self._split(program, args, kwargs)
        leaves = keras_inputs.adapted(call.leaves, self._instance())
        call = call._replace(leaves=[assertions.with_known_rank(leaf) for leaf in leaves])
        checked = self._check(program, call)
        tensors = conversions.converted(call.values, checked.conversions())
        tensors = assertions.enforce(checked, program.title, tensors)
        # Python may need a size that is not known. AutoGraph can still loop or branch on it.
        shapes = traces.shapes_of(tensors)
        autograph = any(
            size is None and not program.entry.may_relax(leaf, axis, len(sizes or ()))
            for leaf, sizes in zip(call.leaves, shapes, strict=True)
            for axis, size in enumerate(sizes or ())
        )
        run = partial(self._run, program, call, autograph)
        if self.model._jit is not True or tf.executing_eagerly():
            result = run(*tensors)
        else:
            # The assertions stay outside what is compiled, since XLA would drop them.
            result = Trace(self.model.__name__, run, shapes, jit=True).nested(tensors)
        if program.result is not None:
            with EXPANDING:
                results.check(checked, program.result, result)
            assertions.enforce_result(checked, program.title)
        self._exporter.record(call.with_values(tensors))
        return result

    def _call_planned(
        self, args: tuple[Any, ...], kwargs: dict[str, Any], fast: bool
    ) -> tuple[Any, Plan, SplitArguments]:
        """Return the result, the plan that gave it, and the arguments as they were taken apart."""
        call = self._split(self._program or self.refresh(), args, kwargs)
        variables = [leaf.value for leaf in call.leaves if isinstance(leaf.value, tf.Variable)]
        memory = self._memory_for(variables, None)
        setting = call.structure, None if fast else _strategy(), *plans.aliases(call.leaves)
        key = setting, *map(plans.type_key, call.leaves)
        if key not in memory.plans:
            call = call._replace(leaves=keras_inputs.adapted(call.leaves, self._instance()))
            key = setting, *map(plans.type_key, call.leaves)
        if (plan := memory.plans.get(key)) is not None:
            inputs = conversions.converted(call.values, plan.conversions)
            return plan.run(inputs, fast), plan, call
        with memory.lock:
            plan, inputs = self._plan(memory, call, setting)
        try:
            return plan.run(inputs, fast), plan, call
        finally:
            if not plan.trace.has_traced:
                memory.forget(plan.trace)
            else:
                memory.keep(memory.plans, key, plan)
                if variables and self._memories is None and plan.trace.captures_variables:
                    self._memories = {}
                    self._memory_for(variables, memory)

    def _memory_for(self, variables: list[Any], known: plans.Memory | None) -> plans.Memory:
        """Return the traces made for these very variables.

        An optimizer looks up its slots by the variable that it is given. So a trace that takes
        variables and captures others may hold the slots of those that it was traced with.
        """
        if self._memories is None or not variables:
            return self._memory
        key = tuple(map(id, variables))
        if (memory := self._memories.get(key)) is None:
            memory = self._memories[key] = known or plans.Memory()
            for variable in variables:
                weakref.finalize(variable, self._memories.pop, key, None)
        return memory

    def _plan(
        self, memory: plans.Memory, call: SplitArguments, setting: Hashable
    ) -> tuple[Plan, list[Any]]:
        """Check arguments of new types. Return a plan for their like, and its inputs for these."""
        gate = memory.gates.get(ranks := (setting, *map(plans.rank_key, call.leaves)))
        if gate and gate.admits(traces.shapes_of(call.values)):
            inputs = conversions.converted(call.values, gate.conversions)
            return Plan(gate.trace, self._runnable(gate.trace), gate.conversions), inputs
        program = self._program or self.refresh()
        try:
            checked = self._check(program, call)
        except MathflowError:
            # The values that it was expanded with may have changed since.
            if self.refresh() is program:
                raise
            return self._plan(memory, call, setting)
        wanted = checked.conversions()
        inputs = conversions.converted(call.values, wanted)
        shapes = traces.shapes_of(inputs)
        family = memory.family((setting, *(plans.rank_key(Leaf(v, None)) for v in inputs)))
        if (trace := next((t for t in family.traces if t.serves(shapes)), None)) is None:
            if self.refresh() is not program:
                return self._plan(memory, call, setting)
            memory.add(family, trace := self._trace(program, family, call, checked, inputs))
        if trace.shapes != shapes and (gate is None or gate.trace is not trace):
            relaxed = call.with_values(trace.specs(inputs))
            with suppress(MathflowError):
                gate = Gate(trace, self._check(program, relaxed), wanted)
                memory.keep(memory.gates, ranks, gate)
        return Plan(trace, self._runnable(trace), wanted), inputs

    def _runnable(self, trace: Trace) -> Trace | Race:
        return Race(trace) if self.model._jit == "auto" else trace

    def _trace(
        self,
        program: Program,
        family: Family,
        call: SplitArguments,
        checked: Checked,
        inputs: list[Any],
    ) -> Trace:
        """Trace for these shapes, but for any size on each axis that has changed and may be any."""
        name, jit, shapes = self.model.__name__, self.model._jit is True, traces.shapes_of(inputs)
        run = partial(self._run_in_trace, program, call)
        if checked.ev.solver.requirements and any(map(_has_open_shape, inputs)):
            # A variable's size is not fixed, so only a run can check it.
            def checked_run(*given: Any) -> Any:
                bound = inspect.BoundArguments(self.signature, call.joined(given))
                return self._call_inline(bound.args, bound.kwargs)

            return Trace(name, checked_run, shapes, jit=False)
        # Each trace has its own seeded sequence. With one for each size, draws are `tf.function`'s.
        if family.traces and family.can_relax and not family.traces[-1].is_seeded:
            relaxed = family.traces[-1].widened(
                shapes, lambda index, *place: program.entry.may_relax(call.leaves[index], *place)
            )
            if relaxed != shapes:
                trace = Trace(name, run, relaxed, jit)
                if _can_trace(trace, inputs, jit):
                    return trace
                family.can_relax = False
        return Trace(name, run, shapes, jit)


def _has_open_shape(value: Any) -> bool:
    return isinstance(value, tf.Variable) and not value.shape.is_fully_defined()


def _can_trace(relaxed: Trace, inputs: list[Any], jit: bool) -> bool:
    try:
        relaxed.finish(inputs)
    except Exception:
        # Some op needs a size as a number. A real mistake shows again in the exact trace.
        return False
    # With exact sizes a check is made in Python. As an assertion, XLA would drop it.
    return not jit or all(node.op != "Assert" for node in relaxed.nodes())


def _runs_inline() -> bool:
    if not tf.executing_eagerly() or tf.config.functions_run_eagerly():
        return True
    return bool(tf.distribute.has_strategy() and not tf.distribute.in_cross_replica_context())


def _strategy() -> object:
    return tf.distribute.get_strategy() if tf.distribute.has_strategy() else None


def _same(these: list[Any], those: list[Any]) -> bool:
    return len(these) == len(those) and all(map(operator.is_, these, those))
