"""The evaluator with its entry points connected to the semantics of Python."""

from __future__ import annotations

import ast

from mathflow import limits
from mathflow.check.evaluator import Evaluator
from mathflow.check.semantics import attributes, calls, expressions, functions, statements
from mathflow.check.state.observations import Context, Seen
from mathflow.check.state.patterns import Bindings
from mathflow.check.state.values import Function, Invocation, Value

_STEPS_BETWEEN_POLLS = 64


class Interpreter(Evaluator):
    def eval(self, node: ast.expr) -> Value:
        if not self.steps % _STEPS_BETWEEN_POLLS:
            self.session.poll()
        self.steps += 1
        if self.steps > 2 * self.budget:
            raise limits.OutOfSteps(f"it takes more than {2 * self.budget:,} steps")
        self.depth += 1
        try:
            if self.depth > limits.EXPRESSION_DEPTH:
                raise limits.LimitError(f"it nests past the limit of {limits.EXPRESSION_DEPTH:,}")
            value = expressions.evaluate(self, node)
        except limits.LimitError as limit:
            value = self.lose(node, str(limit))
        finally:
            self.depth -= 1
        self.observe(node, Seen(value))
        return value

    def run(self, block: list[ast.stmt]) -> bool:
        return statements.execute_block(self, block)

    def call(self, callee: Value, call: Invocation) -> Value:
        return calls.dispatch(self, callee, call)

    def attribute(self, owner: Value, name: str, node: ast.AST) -> Value:
        return attributes.read(self, owner, name, node)

    def run_unchecked(
        self, function: Function, arguments: dict[str, Value], bindings: Bindings
    ) -> Value:
        frame = functions.open_frame(self, function, Context(function, native=True), arguments)
        frame.bindings = bindings
        return functions.run(self, frame)
