"""Finds the runs of pure code in a graph, and rewrites each on its own.

No read of a variable and no value can cross an effect, since an effect ends a run.
"""

import ast
from dataclasses import replace

from mathflow.graph import nodes, walk
from mathflow.graph.nodes import Function, Graph, Region, Statement
from mathflow.optimize import effects, folding, inlining, lifting, liveness, values, writing
from mathflow.optimize.algebra import groups
from mathflow.optimize.separating import separated

_LOOPS = (ast.For, ast.While)
_PLAIN_REGIONS = (ast.If, ast.With, ast.Match, *_LOOPS)


def optimize(graph: Graph) -> None:
    """Rewrite in place each function that allows it."""
    known = effects.Effects(graph)
    # Callers come first, so that they see the functions that they call as these were written.
    for function in reversed(graph.functions):
        _Optimizer(graph, known).function(function)


class _Optimizer:
    def __init__(self, graph: Graph, known: effects.Effects) -> None:
        self.graph = graph
        self.effects = known

    def function(self, function: Function) -> None:
        lines = liveness.own_statements(function.body)
        nested = [line.function for line in lines if isinstance(line, nodes.Define)]
        if function.optimize:
            self.region(function.body, set(), liveness.shared(function))
        for inner in nested:
            self.function(inner)

    def region(self, region: Region, live_after: set[str], always_live: set[str]) -> None:
        """`always_live` holds the variables that may be read after any statement."""
        live = set(live_after)
        rewritten: list[Region] = []
        lines = [
            x for line in region for x in separated(line, self.graph, self.effects, always_live)
        ]
        for assignments, last in reversed(self._runs(lines)):
            if isinstance(last, nodes.Verbatim):
                self._inside(last, live | always_live)
            before = set(live)
            for statement in reversed([*assignments, last] if last else assignments):
                liveness.step_back(statement, before)
            rewritten.append(self._run(assignments, last, _needed(last, live) | always_live))
            live = before
        if region:
            nothing = nodes.Verbatim(ast.Pass(), span=region[0].span)
            region[:] = [line for run in reversed(rewritten) for line in run] or [nothing]

    def _inside(self, statement: nodes.Verbatim, live: set[str]) -> None:
        # Not in a `try`, where even a pure op may raise and so leave a run half-way.
        if isinstance(statement.syntax, _PLAIN_REGIONS):
            if isinstance(statement.syntax, _LOOPS):
                liveness.step_back(statement, live)
            for inner in statement.regions:
                self.region(inner, set(), live)

    def _runs(self, region: Region) -> list[tuple[list[nodes.Assign], Statement | None]]:
        """Split a region into pure assignments, each lot with the statement that ends it."""
        runs: list[tuple[list[nodes.Assign], Statement | None]] = []
        assignments: list[nodes.Assign] = []
        for statement in region:
            if isinstance(statement, nodes.Assign) and self.effects.is_pure(statement.value):
                assignments.append(statement)
            else:
                runs.append((assignments, statement))
                assignments = []
        return [*runs, (assignments, None)] if assignments else runs

    def _run(
        self, assignments: list[nodes.Assign], last: Statement | None, live: set[str]
    ) -> Region:
        run = lifting.lift(assignments, last, live, self.effects)
        needed = set(values.ordered(run.results))
        unused = [
            statement.name
            for statement, value in run.lines
            if isinstance(statement, nodes.Assign) and value not in needed
        ]
        changed = lifting.share(run)
        changed |= folding.fold(run.results)
        with inlining.inlined(run.results, self.effects):
            changed |= groups.rewrite(run.results)
        if not (changed or unused):
            return [*assignments, last] if last else list(assignments)
        took_last = len(run.lines) > len(assignments)
        region = writing.write(run, self.graph, took_last)
        if last and not took_last:
            region.append(last)
        if unused and region:
            names = ", ".join(f"`{name}`" for name in dict.fromkeys(unused))
            region[-1].comments += (f"Dropped as unused: {names}.",)
        return region


def _needed(last: Statement | None, live: set[str]) -> set[str]:
    """Return what must be set before a statement, apart from what its first operand reads."""
    live = set(live)
    if last is not None:
        first = effects.first_operand(last)
        if isinstance(last, nodes.Assign | nodes.Return):
            last = replace(last, value=nodes.Literal(None))
        elif isinstance(last, nodes.Verbatim):
            last = replace(last, operands=tuple(x for x in walk.operands(last) if x is not first))
        liveness.step_back(last, live)
    return live
