"""Cuts a graph into runs, and takes each run through the passes.

A run is a stretch of statements in which only the last may have an opaque effect. So no value
crosses an assignment to a variable, a call that we cannot see into, or the edge of a tape.
"""

import ast

from mathflow.compile.graph import nodes, walk
from mathflow.compile.graph.nodes import Expr, Function, Graph, Region, Statement
from mathflow.compile.optimize import algebra, dataflow, liveness, peepholes
from mathflow.compile.optimize.effects import Effect, Effects
from mathflow.compile.optimize.evaluation_order import is_eager
from mathflow.compile.optimize.inlining import Inliner
from mathflow.compile.optimize.sharing import Sharer
from mathflow.compile.optimize.splitting import split
from mathflow.compile.optimize.to_dataflow import lift
from mathflow.compile.optimize.to_statements import write

_LOOPS = (ast.For, ast.While)
# Not `try`, where even a pure op may raise and so leave a run half-way.
_PLAIN_REGIONS = (ast.If, ast.With, ast.Match, *_LOOPS)


def optimize(graph: Graph) -> None:
    """Rewrite in place each function that allows it."""
    effects, sharer = Effects(graph), Sharer()
    # Callers come first, so that they see the functions that they call as these were written.
    for function in reversed(graph.functions):
        _Optimizer(graph, effects, sharer, Inliner(function, effects, sharer)).function(function)


class _Optimizer:
    def __init__(self, graph: Graph, effects: Effects, sharer: Sharer, inliner: Inliner) -> None:
        self._graph = graph
        self._effects = effects
        self._sharer = sharer
        self._inliner = inliner

    def function(self, function: Function) -> None:
        lines = liveness.own_statements(function.body)
        nested = [line.function for line in lines if isinstance(line, nodes.Define)]
        if function.optimize:
            self._region(function.body, liveness.shared(function))
        for inner in nested:
            self.function(inner)

    def _region(self, region: Region, always_live: set[str]) -> None:
        """`always_live` holds the variables that may be read after any statement."""
        lines = split(region, self._graph, self._effects, always_live)
        lines = [piece for line in lines for piece in self._deferred_parts(line)]
        live = set(always_live)
        rewritten: list[Region] = []
        for run in reversed(self._runs(lines)):
            live_after = set(live)
            for statement in reversed(run):
                self._inner_regions(statement, live)
                liveness.step_back(statement, live)
                live |= always_live
            rewritten.append(self._run(run, live_after, always_live))
        if region:
            nothing = nodes.Verbatim(ast.Pass(), span=region[0].span)
            region[:] = [line for run in reversed(rewritten) for line in run] or [nothing]

    def _inner_regions(self, statement: Statement, live_after: set[str]) -> None:
        if isinstance(statement, nodes.Verbatim) and isinstance(statement.syntax, _PLAIN_REGIONS):
            live = set(live_after)
            if isinstance(statement.syntax, _LOOPS):
                liveness.step_back(statement, live)
            for inner in statement.regions:
                self._region(inner, live)

    def _runs(self, region: Region) -> list[Region]:
        runs: list[Region] = [[]]
        for statement in region:
            runs[-1].append(statement)
            if self._effects.of_statement(statement) is Effect.OPAQUE:
                runs.append([])
        return [run for run in runs if run]

    def _run(self, statements: Region, live_after: set[str], always_live: set[str]) -> Region:
        """Return a run rewritten, or the very same list if nothing applies."""
        run = lift(statements, live_after, always_live, self._effects)
        unused = run.unused()
        changed = self._sharer.share_in(run)
        changed |= peepholes.apply(run.results)
        with self._inliner.inlined(run):
            changed |= algebra.rewrite(run.results)
        if not (changed or unused):
            return statements
        region = write(run, self._graph)
        if unused and region:
            names = ", ".join(f"`{name}`" for name in unused)
            region[-1].comments += (f"Dropped as unused: {names}.",)
        return region

    def _deferred_parts(self, statement: Statement) -> Region:
        """Rewrite the pure expressions in a statement's comprehensions, lambdas and the like.

        Each is a run of its own. One that comes to need statements becomes a function.
        """
        if all(map(is_eager, walk.expressions(statement))) or isinstance(statement, nodes.Define):
            return [statement]
        definitions: Region = []
        notes: list[nodes.Comment] = []

        def visit(tree: Expr, deferred: bool) -> Expr:
            if not (deferred and isinstance(tree, nodes.Op) and self._effects.is_pure(tree)):
                deferred |= not is_eager(tree)
                return walk.map_operands(tree, lambda operand: visit(operand, deferred))
            match self._run([nodes.Return(tree, span=statement.span)], set(), set()):
                case [nodes.Return() as only]:
                    notes.extend(only.comments)
                    return only.value
                case body:
                    definition, call = self._as_function(tree, body)
                    definitions.append(definition)
                    return call

        rewritten = walk.map_statement(statement, lambda tree: visit(tree, deferred=False))
        above = definitions[0] if definitions else rewritten
        rewritten.comments = ()
        above.comments = statement.comments
        rewritten.comments += tuple(dict.fromkeys(notes))
        return [*definitions, rewritten]

    def _as_function(self, tree: Expr, body: Region) -> tuple[Statement, Expr]:
        """Return a function with a body that computes `tree`, and a call to put in its place."""
        graph, span = self._graph, body[0].span
        names = sorted(liveness.reads(tree) & graph.names - graph.imports.keys())
        name = graph.new_name("compute")
        function = Function(name, dataflow.parameters(names), body, span, optimize=False)
        holes: list[ast.expr] = [nodes.Hole(index) for index in range(len(names) + 1)]
        operands = tuple(map(nodes.Name, [name, *names]))
        call = nodes.Python(ast.Call(holes[0], holes[1:], []), operands, walk.type_of(tree))
        return nodes.Define(function, span=span), call
