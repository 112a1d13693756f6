"""Iterators and the views of dicts, whose items Python works out only when they are asked for.

The evaluator works them out at once, and notes the cells that they were made from. If one of those
has changed by the time the items are read, the items are unknown.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable, Iterator

from mathflow.check.state.scopes import Scope
from mathflow.check.state.store import Cell
from mathflow.check.state.values import Bound, Dict, Function, Instance, List, Value
from mathflow.check.syntax import effects, names


def depends_on(lazy: List, sources: Iterable[Value]) -> None:
    """Note the collections that the items come from, and the functions that make them."""
    for source in sources:
        if isinstance(source, Function | Bound):
            function = source.function if isinstance(source, Bound) else source
            given = [source.receiver] if isinstance(source, Bound) else []
            runs(lazy, function.node, function.scope, given)
        elif isinstance(source, List | Dict) and source.cell is not lazy.cell:
            _note(lazy, _cells(source, frozenset()))


def runs(
    lazy: List,
    code: names.FunctionNode | ast.GeneratorExp,
    scope: Scope,
    given: Iterable[Value] = (),
) -> None:
    """Note the variables and attributes that the code which makes the items reads."""
    found = effects.of(code)
    free = found.free
    if isinstance(code, ast.GeneratorExp):
        # Its first iterable is looked up at once, so that variable is free to be bound again.
        later = [code.elt, *code.generators[0].ifs, *code.generators[1:]]
        free = frozenset().union(*map(names.read, later)) - names.targets(code)
    variables = [owner.cell(name) for name in free if (owner := scope.owner(name))]
    _note(lazy, variables)
    for value in (*given, *(cell.value for cell in variables)):
        _note(lazy, _cells(value, found.attributes))


def _cells(value: Value, attributes: frozenset[str], depth: int = 2) -> Iterator[Cell]:
    if isinstance(value, List | Dict):
        yield value.cell
        yield from value.sources if isinstance(value, List) else ()
    elif isinstance(value, Instance) and depth:
        for name in attributes & value.attributes.cells.keys():
            yield (cell := value.attributes.cell(name))
            yield from _cells(cell.value, attributes, depth - 1)


def _note(lazy: List, cells: Iterable[Cell]) -> None:
    lazy.sources = {cell: cell.value for cell in cells if cell is not lazy.cell} | lazy.sources
