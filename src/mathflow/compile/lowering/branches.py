"""An `if` on a tensor, as `tf.cond` over a function for each arm."""

from __future__ import annotations

import ast

from mathflow.check.state.observations import Carried
from mathflow.check.syntax import names
from mathflow.compile.graph import build, nodes
from mathflow.compile.graph.nodes import Region
from mathflow.compile.lowering import closures, conditionals, expressions, liveness
from mathflow.compile.lowering.problems import NeedsAutoGraph
from mathflow.compile.lowering.state import Flow, Lowering


def lower(lw: Lowering, node: ast.If, flow: Flow) -> Region:
    span, chain = lw.span(node), _chain(lw, node)
    arms = [*(link.body for link in chain), chain[-1].orelse]
    lasting, shared = closures.variables(lw, node, [line for arm in arms for line in arm])
    leaving = list(liveness.jumps([node]))
    returning = bool(leaving) and all(isinstance(jump, ast.Return) for jump in leaving)
    if leaving and not (returning and (flow.last or not liveness.falls_through([node]))):
        raise NeedsAutoGraph
    carried = [seen for link in chain for seen in lw.context.all(link.test, Carried)]
    restored = {name for name in shared if lw.is_bound_before(name, node)}
    # A closure may read a variable at any time.
    live = flow.live | restored & lw.carried | shared & {seen.name for seen in carried}
    # A variable that `:=` first assigns, in only some arms, cannot be read afterwards.
    partial = closures.named_in(names.in_scope([node])) - set.intersection(*map(names.bound, arms))
    live -= {
        name for name in partial - names.bound([node.test]) if not lw.is_bound_before(name, node)
    }
    outputs = [] if returning else sorted(lasting & live)
    if shared - restored - set(outputs):
        raise NeedsAutoGraph

    tests = [expressions.lower(lw, link.test) for link in chain]
    first: Region = []
    region: Region = []
    if shared or closures.named_in(ast.walk(node.test)):
        # The test may assign variables, which the arms take as they are defined.
        first.append(build.assign(name := lw.graph.new_name("condition"), tests[0], span))
        tests[0] = nodes.Name(name)
    functions = []
    for arm, title in zip(arms, _titles(len(chain)), strict=True):
        with lw.in_graph_block(node):
            body = lw.block(arm, Flow(set(outputs), last=returning))
        if results := tuple(closures.as_tensor(lw, name, carried) for name in outputs):
            result = results[0] if len(results) == 1 else nodes.Sequence(results)
            body.append(nodes.Return(result, span=span))
        taken = sorted(closures.read_first(lw, node, arm, set(outputs)) - shared | restored)
        region.append(define := closures.define(lw, title, body, span, (), taken, shared))
        functions.append(nodes.Name(define.function.name))
    for link, line in zip(chain[1:], region[-len(chain) :], strict=False):
        line.comments = tuple(filter(None, [lw.written_statement(link)]))

    types = closures.results(outputs, lw.context.all(node.test, Carried))
    call = conditionals.choice(lw, tests, functions, node.test in lw.maybe_python, results=types)
    if returning:
        return [*first, *region, nodes.Return(call, span=span)]
    if len(outputs) == 1:
        region.append(build.assign(outputs[0], call, span))
    else:
        region.append(build.unpack(outputs, call, span) if outputs else build.run(call, span))
    return [*first, *closures.keeping(lw, restored - set(outputs), region)]


def _chain(lw: Lowering, node: ast.If) -> list[ast.If]:
    """Return the `if` and its `elif`s if they are many, and else the `if` alone."""
    chain = [node]
    while len(rest := chain[-1].orelse) == 1 and isinstance(link := rest[0], ast.If):
        if lw.tested(link.test) != "tensor" or link.test in lw.maybe_python:
            break
        if names.bound([link.test]):
            break
        chain.append(link)
    is_long = len(chain) >= conditionals.LONG_CHAIN and node.test not in lw.maybe_python
    return chain if is_long else [node]


def _titles(tests: int) -> list[str]:
    if tests == 1:
        return ["if_true", "if_false"]
    return [*(f"case_{number + 1}" for number in range(tests)), "otherwise"]
