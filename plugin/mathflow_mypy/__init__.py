"""The mypy plugin: `plugins = ["mathflow_mypy"]`.

As mypy starts on each module that has to do with mathflow, the plugin has the engine check it,
passes on the diagnostics, and hides from mypy the expressions that only the engine can type.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from mypy.nodes import MypyFile
from mypy.options import Options
from mypy.plugin import AnalyzeTypeContext, Plugin, ReportConfigContext
from mypy.types import AnyType, Type, TypeOfAny

import mathflow
from mathflow.annotations import TensorAnnotation
from mathflow_mypy import internals
from mathflow_mypy.freshness import Inputs
from mathflow_mypy.relevance import Relevance

_TENSOR_TYPES = frozenset(
    f"{value.__module__}.{name}"
    for name, value in vars(mathflow).items()
    if isinstance(value, TensorAnnotation)
)


class MathflowPlugin(Plugin):
    def __init__(self, options: Options) -> None:
        super().__init__(options)
        self._inputs = Inputs(options)
        self._relevance = Relevance()
        self._on_str = internals.at_start_of_module(self._start)

    def get_type_analyze_hook(self, fullname: str) -> Callable[[AnalyzeTypeContext], Type] | None:
        if fullname == "builtins.str":
            return self._on_str
        return _tensor_type if fullname in _TENSOR_TYPES else None

    def report_config_data(self, ctx: ReportConfigContext) -> str | None:
        return self._inputs.current(ctx.id) if ctx.is_check else self._inputs.save(ctx.id)

    def _start(self, module: internals.Module) -> None:
        try:
            self._inputs.announce(module)
            if self._relevance.decide(module) and _has_models(module.tree):
                self._check(module)
        except Exception as fault:
            module.report_fault(fault)

    def _check(self, module: internals.Module) -> None:
        # The engine is imported late, so that a run with nothing to check never pays for it.
        from mathflow_mypy import checking

        project = checking.MypyProject(module, self._inputs)
        try:
            checking.check(project, module, Path(module.tree.path))
        finally:
            self._inputs.record(module, project.files_read)


def _tensor_type(ctx: AnalyzeTypeContext) -> Type:
    """The engine reads shapes from the source, so mypy need only let every tensor through."""
    return AnyType(TypeOfAny.special_form)


def _has_models(tree: MypyFile) -> bool:
    is_ours = tree.fullname.partition(".")[0] in ("mathflow", "mathflow_mypy")
    return not tree.is_stub and (not is_ours or tree.fullname == "mathflow.nn")


def plugin(version: str) -> type[Plugin]:
    return MathflowPlugin
