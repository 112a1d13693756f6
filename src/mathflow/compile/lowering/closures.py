"""Making a block into a function, without changing which variables other code sees."""

from __future__ import annotations

import ast
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mathflow.check.state.observations import Carried
from mathflow.check.syntax import names
from mathflow.compile.graph import build, nodes, walk
from mathflow.compile.graph.nodes import Expr, Region
from mathflow.compile.lowering import conversions, liveness, references
from mathflow.compile.lowering.problems import NeedsAutoGraph
from mathflow.compile.lowering.state import Lowering
from mathflow.shapes.origin import Span

# These keep no function or generator for later.
_CALLING_AT_ONCE = {"tf.cond", "tf.while_loop", "tf.map_fn", "tf.scan", "tf.nest.map_structure"}
_CONSUMING = {"sum", "list", "tuple", "set", "dict", "any", "all", "min", "max", "sorted"}


class Variables(NamedTuple):
    """What the blocks of one branch or loop assign."""

    # Those whose new values may be read after it.
    lasting: set[str]
    # Those that closures see too, so that its functions must declare them `nonlocal`.
    shared: set[str]


def variables(lw: Lowering, node: ast.stmt, block: list[ast.stmt]) -> Variables:
    """Raise `NeedsAutoGraph` unless the statements can run in functions of their own."""
    parts, assigned = list(names.in_scope(block)), names.bound(block)
    if any(_needs_its_frame(lw, part) for part in parts):
        raise NeedsAutoGraph
    if any(references.is_shared(lw, name) for name in assigned):
        raise NeedsAutoGraph
    earlier, by_calls = _earlier_closures(lw, node), set()
    if any(isinstance(part, ast.Call) for part in parts):
        defined = (closure for closure in earlier if isinstance(closure, ast.FunctionDef))
        by_calls = {name for f in defined for name in names.declared(f).nonlocals} & lw.carried
    # A variable of the function around this one outlasts a `return`, which hands on only a result.
    outer = names.declared(lw.enclosing[-1]).nonlocals & assigned
    if outer and any(isinstance(part, ast.Return) for part in parts):
        message = f"`{min(outer)}` cannot be assigned in a branch on a tensor that also returns"
        raise lw.refusal(node, message, "keep the result in a variable, and return it at the end")
    lasting = liveness.lasting(block, lw.dead_ends) | outer | by_calls
    seen = set().union(*map(names.read, earlier))
    python_only = lw.python_only[lw.enclosing[-1]] & assigned
    return Variables(lasting - python_only, (assigned & seen | outer | by_calls) - python_only)


def keeping(lw: Lowering, variables: set[str], region: Region) -> Region:
    """Put back the shared variables that tracing a region changes, but that it does not hand on."""
    span, saved = region[0].span, {name: lw.graph.new_name(name) for name in sorted(variables)}
    before = [build.assign(other, nodes.Name(name), span) for name, other in saved.items()]
    after = [build.assign(name, nodes.Name(other), span) for name, other in saved.items()]
    return [*before, *region, *after]


def hidden_from_autograph(lw: Lowering, node: ast.stmt) -> list[str]:
    """Return the variables that a statement assigns, and a lambda or a generator may read later."""
    lazy = (c for c in _earlier_closures(lw, node) if not isinstance(c, ast.FunctionDef))
    found = set().union(*map(names.read, lazy)) & names.bound([node])
    return sorted(name for name in found if lw.is_bound_before(name, node))


def _needs_its_frame(lw: Lowering, node: ast.AST) -> bool:
    if isinstance(node, ast.Attribute | ast.Subscript) and isinstance(node.ctx, ast.Store):
        return True
    return isinstance(node, ast.Delete) or lw.is_idiom(node, "loop_options")


def _earlier_closures(lw: Lowering, statement: ast.stmt) -> list[ast.AST]:
    function = lw.enclosing[-1]
    if function not in lw.closures:
        own = list(names.in_scope(names.body_of(function)))
        spent = {argument for node in own for argument in _used_at_once(lw, node)}
        lazy = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
        kept = [node for node in own if isinstance(node, lazy) and node not in spent]
        loops = [node for node in own if isinstance(node, ast.For | ast.While)]
        # In a loop, what stands below a statement has run before it too.
        lw.closures[function] = {
            node: min(n.lineno for n in [node, *loops] if _covers(n, node.lineno)) for node in kept
        }
    found = [node for node, line in lw.closures[function].items() if line <= statement.lineno]
    inside = set(ast.walk(statement)) if found else set()
    return [node for node in found if node not in inside]


def _covers(node: ast.stmt | ast.expr, line: int) -> bool:
    return node.lineno <= line <= (node.end_lineno or 0)


def _used_at_once(lw: Lowering, node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.Call(callee) if references.tensorflow_name(lw, callee) in _CALLING_AT_ONCE:
            return [*node.args, *(keyword.value for keyword in node.keywords)]
        case ast.Call(callee) if references.builtin(lw, callee) in _CONSUMING:
            return node.args
        case ast.Assign([ast.Tuple() | ast.List()], value) | ast.Starred(value):
            return [value]
    return []


def define(
    lw: Lowering,
    title: str,
    body: Region,
    span: Span,
    parameters: Sequence[str] = (),
    taken: Sequence[str] = (),
    shared: Iterable[str] = (),
) -> nodes.Define:
    """Return a function of some variables. It starts with the present value of those `taken`."""
    python_only = lw.python_only[lw.enclosing[-1]]
    shared = sorted({*shared, *(python_only and python_only & _assigned(body))})
    # A parameter cannot be `nonlocal`, so the value comes in under another name.
    given = {name: lw.graph.new_name(name) for name in (*parameters, *taken) if name in shared}
    start: Region = [nodes.Verbatim(ast.Nonlocal(shared), span=span)] if shared else []
    start += [build.assign(name, nodes.Name(other), span) for name, other in given.items()]
    own, defaulted = ([given.get(name, name) for name in group] for group in (parameters, taken))
    function = nodes.Function(
        lw.graph.new_name(title),
        build.parameters(own, defaulted),
        [*start, *body],
        span,
        tuple(map(nodes.Name, taken)),
        optimize=lw.optimize,
    )
    return nodes.Define(function, span=span)


def _assigned(region: Region) -> set[str]:
    found: set[str] = set()
    for statement in region:
        if isinstance(statement, nodes.Assign):
            found.add(statement.name)
        found.update(getattr(statement, "binds", ()), *map(_assigned, walk.regions(statement)))
    return found


def read_first(lw: Lowering, node: ast.stmt, block: list[ast.stmt], live: set[str]) -> set[str]:
    """Return the variables that a block assigns, but whose earlier values it may read."""
    parts = list(names.in_scope(block))
    unset = {c.name for part in parts for c in lw.context.all(part, Carried) if c.unset is not None}
    unset |= {name for name in named_in(parts) if not lw.is_bound_before(name, node)}
    unset |= lw.python_only[lw.enclosing[-1]]
    return liveness.live_before(block, live, set()) & names.bound(block) - unset


def named_in(parts: Iterable[ast.AST]) -> set[str]:
    """Return the targets of `:=`, which liveness takes to be read before they are assigned."""
    return {part.target.id for part in parts if isinstance(part, ast.NamedExpr)}


def as_tensor(lw: Lowering, name: str, carried: list[Carried]) -> Expr:
    """Read a variable that passes through a branch or a loop, and may still be a number."""
    variable = nodes.Name(name)
    wanted = {seen.dtype for seen in carried if seen.name == name and seen.dtype}
    return conversions.converted(lw, variable, wanted.pop()) if len(wanted) == 1 else variable


def results(names: Sequence[str], carried: list[Carried]) -> nodes.Types:
    types = ({seen.type for seen in carried if seen.name == name} for name in names)
    return tuple(found.pop() if len(found) == 1 else None for found in types)
