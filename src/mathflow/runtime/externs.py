"""Calling an `@mf.extern` function, with its arguments and its result held to its signature."""

from __future__ import annotations

import weakref
from typing import Any

from mathflow.check.contracts import hints, making
from mathflow.check.contracts.matching import Matcher, Mismatch, Place
from mathflow.check.state.patterns import Anything, Bindings, Step
from mathflow.ops.values import Problem
from mathflow.runtime import assertions, entry, introspection, keras_inputs, loading, structures
from mathflow.runtime.decorated import ExternDefinition
from mathflow.runtime.live import definitions
from mathflow.runtime.live.reflection import LiveSession, Opaque
from mathflow.runtime.programs import EXPANDING
from mathflow.runtime.structures import Expected, Leaf


class _Contract:
    def __init__(self, extern: ExternDefinition) -> None:
        self.session = LiveSession("", [])
        self.session.finish()
        self.function = definitions.extern(self.session, extern)
        self.signature = introspection.signature(extern._function)
        ev = self.session.outside(self.function)
        maker = making.ValueFactory(ev, Bindings(), "`{}`")
        try:
            declared = hints.of_function(ev, self.function)
            hints.check_fields(ev, making.class_counts(ev, declared.values()))
            parameters = making.general_parameters(ev, self.function, maker, skip_first=False)
            self.result = declared.get("return", Anything())
        except Problem as problem:
            raise entry.shape_error(self.function, problem) from None
        self.expected = {name: structures.expected_of(value) for name, value in parameters.items()}
        self.expected_result = structures.expected_of(
            maker.make(self.result, (Step("name", "result"),))
        )


_contracts: weakref.WeakKeyDictionary[ExternDefinition, _Contract] = weakref.WeakKeyDictionary()


def call_verified(extern: ExternDefinition, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with EXPANDING:
        contract = _contracts.get(extern) or _contracts.setdefault(extern, _Contract(extern))
    bound = contract.signature.bind(*args, **kwargs)
    # Only arguments annotated with tensors are copied, since the function may mutate the others.
    typed = {name: value for name, value in bound.arguments.items() if contract.expected.get(name)}
    skeleton, leaves = _split(typed, contract.expected)
    leaves = keras_inputs.adapted(leaves, None)
    others = {name: Opaque(value) for name, value in bound.arguments.items() if name not in typed}
    with EXPANDING:
        checked = entry.check(contract.session, contract.function, skeleton | others, leaves, None)
    arguments = _verified(contract, checked, [])
    bound.arguments.update(_restored(typed, structures.joined(skeleton, iter(arguments))))
    result = loading.with_autograph(extern._function, *bound.args, **bound.kwargs)
    if isinstance(contract.result, Anything):
        return result
    skeleton, leaves = _split(result, contract.expected_result)
    with EXPANDING:
        _check_result(contract, checked, skeleton, leaves)
    tensors = _verified(contract, checked, arguments)
    return structures.joined(skeleton, iter(tensors[len(arguments) :]))


def _split(value: Any, expected: Expected) -> tuple[Any, list[Leaf]]:
    leaves: list[Leaf] = []
    skeleton, _ = structures.split(value, expected, leaves)
    return skeleton, [assertions.with_known_rank(leaf) for leaf in leaves]


def _verified(contract: _Contract, checked: entry.Checked, done: list[Any]) -> list[Any]:
    """Add the leaves that are new to `done`. Only arrays annotated as tensors are converted."""
    to, leaves = checked.conversions(), [*enumerate(checked.leaves)][len(done) :]
    new = [to[i](leaf.value) if i in to and leaf.expected else leaf.value for i, leaf in leaves]
    return assertions.enforce(checked, f"of `{contract.function.name}`", done + new)


def _restored(given: dict[str, Any], verified: dict[str, Any]) -> dict[str, Any]:
    """Keep each argument in which nothing changed, so that the caller sees what is done to it."""
    return {name: given[name] if _is_same(given[name], v) else v for name, v in verified.items()}


def _is_same(old: Any, new: Any) -> bool:
    before, after = structures.parts_of(old), structures.parts_of(new)
    if before is None or after is None:
        return old is new
    return all(map(_is_same, before.values(), after.values()))


def _check_result(
    contract: _Contract, checked: entry.Checked, skeleton: Any, leaves: list[Leaf]
) -> None:
    value = checked.add({"result": skeleton}, leaves)["result"]
    shared = making.shared_classes(checked.ev, [contract.result])
    what = f"the {{}} of `{contract.function.name}`"
    matcher = Matcher(checked.ev, checked.bindings, what, shared, complete=True)
    try:
        matcher.match([(contract.result, value, Place((Step("name", "result"),)))])
    except Mismatch as mismatch:
        raise entry.shape_error(contract.function, mismatch.problem) from None
