"""Calling an `@mf.extern` function, with its arguments and its result held to its signature."""

from __future__ import annotations

import inspect
import weakref
from typing import Any

from mathflow.frontend import making, objects, patterns
from mathflow.frontend.matching import Matcher, Mismatch, Place
from mathflow.frontend.patterns import Anything, Bindings, Step
from mathflow.frontend.values import Function
from mathflow.ops.values import Refusal
from mathflow.runtime import assertions, entry, loading, structures
from mathflow.runtime.live_scopes import Route
from mathflow.runtime.model import Extern
from mathflow.runtime.programs import EXPANDING
from mathflow.runtime.reflection import Reflector, Typed
from mathflow.runtime.structures import Expected, Leaf


class _Contract:
    def __init__(self, extern: Extern) -> None:
        self.reflector = Reflector("")
        self.reflector.finish()
        self.function = self.reflector.extern(extern)
        self.signature = inspect.signature(extern._function)
        ev = self.reflector.outside(self.function)
        maker = making.Maker(ev, Bindings(), "`{}`")
        try:
            parameters = objects.general_parameters(ev, self.function, maker, skip_first=False)
            self.result = patterns.of_function(ev, self.function).get("return", Anything())
        except Refusal as refusal:
            raise entry.shape_error(self.function, refusal) from None
        self.expected: Expected = {
            name: structures.expected_of(value) for name, value in parameters.items()
        }
        self.expected_result = structures.expected_of(
            maker.make(self.result, (Step("name", "result"),))
        )


_contracts: weakref.WeakKeyDictionary[Extern, _Contract] = weakref.WeakKeyDictionary()


def call_verified(extern: Extern, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    with EXPANDING:
        contract = _contracts.get(extern) or _contracts.setdefault(extern, _Contract(extern))
        bound = contract.signature.bind(*args, **kwargs)
        skeleton, given = _split(dict(bound.arguments), contract.expected)
        checked = entry.check(contract.reflector, contract.function, skeleton, given, None)
    arguments = _tensors(contract.function, checked, given)
    bound.arguments.update(structures.joined(skeleton, iter(arguments)))
    result = loading.with_autograph(extern._function, *bound.args, **bound.kwargs)
    skeleton, returned = _split(result, contract.expected_result)
    with EXPANDING:
        _check_result(contract, checked, skeleton, returned)
    leaves = [*given, *returned]
    tensors = assertions.enforce(
        contract.function.name, checked, leaves, _tensors(contract.function, checked, leaves)
    )
    return structures.joined(skeleton, iter(tensors[len(given) :]))


def _split(value: Any, expected: Expected) -> tuple[Any, list[Leaf]]:
    leaves: list[Leaf] = []
    skeleton, _ = structures.split(value, expected, leaves)
    return skeleton, [assertions.with_known_rank(leaf) for leaf in leaves]


def _tensors(function: Function, checked: entry.Checked, leaves: list[Leaf]) -> list[Any]:
    """Convert the arrays that are annotated as tensors, and leave the others as they are."""
    return [
        entry.convert(function, leaf, checked.dtype_for(index, leaf) if leaf.expected else None)
        for index, leaf in enumerate(leaves)
    ]


def _check_result(
    contract: _Contract, checked: entry.Checked, skeleton: Any, returned: list[Leaf]
) -> None:
    types = [entry.leaf_type(leaf) for leaf in returned]
    checked.types += types
    value = contract.reflector.reflect(structures.joined(skeleton, map(Typed, types)), Route(None))
    shared = making.shared_classes(checked.ev, [contract.result])
    matcher = Matcher(
        checked.ev,
        checked.bindings,
        f"the {{}} of `{contract.function.name}`",
        shared,
        complete=True,
    )
    try:
        matcher.match([(contract.result, value, Place((Step("name", "result"),)))])
    except Mismatch as mismatch:
        raise entry.shape_error(contract.function, mismatch.refusal) from None
