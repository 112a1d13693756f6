"""Whether a model holds Python that only AutoGraph could turn into a graph."""

from __future__ import annotations

import ast

from mathflow.check.expansion import Expansion
from mathflow.check.state.observations import Context, Idiom, Tested
from mathflow.check.state.values import Range
from mathflow.compile.tracing import calls, observed
from mathflow.compile.tracing.flow import SizeFlow


def is_needed(expansion: Expansion, flow: SizeFlow) -> bool:
    """Lowering adds to this the branches and loops that it saw and could not rewrite."""
    for model in observed.with_callees([expansion]):
        if not calls.runs_only_seen_code(model):
            return True
        rewritten = observed.rewritten(model)
        for context in observed.contexts_of(model):
            if any(_tests_tensor(context, n, context in rewritten, flow) for n in context.observed):
                return True
    return False


def _tests_tensor(context: Context, node: ast.AST, is_rewritten: bool, flow: SizeFlow) -> bool:
    """Tell whether Python asks of a tensor what lowering does not rewrite."""
    tested = {seen.on for seen in context.all(node, Tested)}
    if not is_rewritten and Idiom("unstack") in context.all(node, Idiom):
        return True
    # The links of a chained comparison are tested at syntax that is no part of the function.
    if tested - {"python"} and (not is_rewritten or flow.user(node) is None):
        return True
    ranges = (v for v in observed.possible(context, node) if isinstance(v, Range) and v.dtype)
    is_loop_header = isinstance(node, ast.Call) and isinstance(flow.user(node), ast.For)
    return "unknown" in tested or (any(ranges) and not (is_rewritten and is_loop_header))
