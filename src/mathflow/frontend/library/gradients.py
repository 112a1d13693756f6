"""Gradient tapes and forward accumulators."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from mathflow.frontend.library import implements
from mathflow.frontend.library.training import any_variables, for_each_source, nothing
from mathflow.frontend.state.store import UNBOUND
from mathflow.frontend.state.values import (
    Invocation,
    Method,
    Special,
    Value,
)
from mathflow.shapes.tensor import Tensor

if TYPE_CHECKING:
    from mathflow.frontend.evaluator import Evaluator


@dataclass(frozen=True)
class Tape(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        if name == "gradient":
            return Method(_gradient, self)
        if name in ("jacobian", "batch_jacobian"):
            return Method(_jacobian, self) if name == "jacobian" else Method(_batch_jacobian, self)
        if name == "watched_variables":
            return Method(lambda ev, call, tape: any_variables(ev), self)
        return Method(nothing, self)


@implements("tf.GradientTape")
def _tape(
    ev: Evaluator,
    call: Invocation,
    persistent: Value = False,
    watch_accessed_variables: Value = True,
) -> Value:
    return Tape()


def _gradient(
    ev: Evaluator,
    call: Invocation,
    tape: Tape,
    target: Value,
    sources: Value,
    output_gradients: Value = None,
    **options: Value,
) -> Value:
    return for_each_source(ev, call, sources, ())


def _jacobian(
    ev: Evaluator, call: Invocation, tape: Tape, target: Value, sources: Value, **options: Value
) -> Value:
    return (
        for_each_source(ev, call, sources, target.shape)
        if isinstance(target, Tensor)
        else NotImplemented
    )


def _batch_jacobian(
    ev: Evaluator, call: Invocation, tape: Tape, target: Value, source: Value, **options: Value
) -> Value:
    ranked = isinstance(source, Tensor) and source.rank
    return (
        for_each_source(ev, call, source, target.shape, skip=1)
        if isinstance(target, Tensor) and ranked
        else NotImplemented
    )


@dataclass(frozen=True)
class Accumulator(Special):
    def attribute(self, ev: Evaluator, name: str) -> Value:
        return Method(_tangent, self) if name == "jvp" else UNBOUND


@implements("tf.autodiff.ForwardAccumulator")
def _accumulator(ev: Evaluator, call: Invocation, primals: Value, tangents: Value) -> Value:
    return Accumulator()


def _tangent(
    ev: Evaluator, call: Invocation, accumulator: Accumulator, primals: Value, **options: Value
) -> Value:
    return for_each_source(ev, call, primals, ())
