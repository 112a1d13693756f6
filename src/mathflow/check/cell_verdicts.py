"""When each model of a notebook is judged.

Later cells use names again, so a model is expanded at the end of its own cell. If something is
amiss there, it may only lack a global that a later cell sets, and it is tried again.
"""

import ast
from collections.abc import Callable, Iterable

from mathflow import diagnostics, limits
from mathflow.check.evaluator import Session
from mathflow.check.expansion import Expansion
from mathflow.check.state.values import Function


class CellVerdicts:
    def __init__(self, session: Session, is_replaced: Callable[[Function], bool]) -> None:
        self._session, self._is_replaced = session, is_replaced
        self._verdicts: dict[ast.AST, Expansion] = {}
        # The models with something amiss, each with the number of times that it has been tried.
        self._faulty: dict[Function, int] = {}
        # Those of them that are still tried after every cell. Doing so for all would be quadratic.
        self._recent: list[Function] = []

    def get(self, function: Function) -> Expansion | None:
        return self._verdicts.get(function.node)

    def after_cell(self, defined: Iterable[Function], called: Iterable[Function]) -> None:
        """Judge the new models among all that are defined, and the faulty ones that are due."""
        new = [
            function
            for function in defined
            if function.node not in self._verdicts
            and function.role == "model"
            and function.scope.kind != "function"
        ]
        retried = [f for f in (*self._recent, *called) if self._may_be_mended(f)]
        due = dict.fromkeys([*retried, *new])
        for function in due:
            self._judge(function)
        self._recent = [f for f in due if 0 < self._faulty.get(f, 0) <= limits.CELL_RETRIES]

    def after_last_cell(self) -> None:
        for function in list(filter(self._may_be_mended, self._faulty)):
            self._judge(function)

    def _may_be_mended(self, function: Function) -> bool:
        return function in self._faulty and not self._is_replaced(function)

    def _judge(self, function: Function) -> None:
        tries = self._faulty.pop(function, 0)
        if expansion := self._session.expand(function):
            self._verdicts[function.node] = expansion
            if any(f.diagnostic.code != diagnostics.REVEAL for f in expansion.findings):
                self._faulty[function] = tries + 1
