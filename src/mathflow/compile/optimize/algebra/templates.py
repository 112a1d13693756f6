"""Remembers how groups were planned, so that long, repetitive code is searched only once."""

from collections.abc import Hashable
from dataclasses import replace

from mathflow.compile.optimize import dataflow
from mathflow.compile.optimize.algebra.group import Group, Replanned
from mathflow.compile.optimize.algebra.inference import Inference
from mathflow.compile.optimize.dataflow import Value
from mathflow.compile.optimize.sharing import head_of


def key_of(group: Group, inference: Inference) -> tuple[Hashable, list[Value]]:
    """Return all that planning a group depends on, and the values that the key numbers."""
    values = [*group.inputs, *dataflow.ordered(group.roots, group.inputs.__contains__)]
    numbers = {value: number for number, value in enumerate(values)}

    def described(value: Value) -> Hashable:
        kind = value.type, value.type and value.type.form
        if value in group.inputs:
            # Numbers and vectors of ones take part in rewrites by what they are.
            return (
                kind,
                inference.of(value),
                value.claim,
                value.op,
                value.anchored,
                value.type or head_of(value.node),
            )
        return kind, head_of(value.node), value in group.roots, *map(numbers.get, value.operands)

    return tuple(map(described, values)), values


def instantiated(template: Replanned, old: list[Value], new: list[Value]) -> Replanned:
    """Return the plans for one group as plans for another with the same key."""
    made = dict(zip(old, new, strict=True))

    def parts(value: Value) -> list[Value]:
        return [*value.operands, *filter(None, [value.body])]

    for value in dataflow.ordered(template.results.values(), made.__contains__, parts):
        operands = tuple(map(made.__getitem__, value.operands))
        made[value] = replace(value, operands=operands, body=value.body and made[value.body])
    results = {made[root]: made[result] for root, result in template.results.items()}
    return Replanned(results, template.notes, [made[x] for x in template.certain if x in made])
