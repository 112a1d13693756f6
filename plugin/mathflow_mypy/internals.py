"""All that the plugin takes from mypy beyond its plugin interface and its syntax tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import cast

from mypy import errorcodes, errors
from mypy.nodes import GDEF, Block, MypyFile, SymbolNode, SymbolTableNode, TypeInfo, Var
from mypy.plugin import AnalyzeTypeContext
from mypy.semanal import SemanticAnalyzer
from mypy.server.trigger import make_trigger
from mypy.typeanal import TypeAnalyser
from mypy.types import Instance, LiteralType, Type

from mathflow import diagnostics
from mathflow.diagnostics import Diagnostic
from mathflow.shapes.origin import Span

_CODES = {
    code: errorcodes.ErrorCode(code, description, "mathflow")
    for code, description in {
        diagnostics.SHAPE: "Check the shapes of tensors",
        diagnostics.DTYPE: "Check the dtypes of tensors",
        diagnostics.LITERAL: "Check literal arrays",
        diagnostics.UNSUPPORTED: "Refuse Python that a model cannot contain",
        diagnostics.SUSPICIOUS: "Refuse tensor code that runs but is almost surely a mistake",
        diagnostics.UNCHECKED: "Note where a shape is lost",
    }.items()
}
# mypy prints the code of a note only if it is listed here.
errors.SHOW_NOTE_CODES.add(diagnostics.UNCHECKED)


def at_start_of_module(start: Callable[[Module], None]) -> Callable[[AnalyzeTypeContext], Type]:
    """Return a hook for the type `str` that also calls `start` before each module is analysed.

    mypy has no hook for a module. But the first thing that it does with one, in a worker or in the
    daemon too, is to declare `__name__: __builtins__.str`.
    """

    def analyze_str(ctx: AnalyzeTypeContext) -> Type:
        types, written = cast(TypeAnalyser, ctx.api), ctx.type
        analyzer = types.api
        if written.name == "__builtins__.str" and isinstance(analyzer, SemanticAnalyzer):
            tree = analyzer.cur_mod_node
            if "__name__" not in tree.names and not analyzer.is_typeshed_stub_file:
                start(Module(analyzer))
        info = types.named_type("builtins.str").type
        return types.analyze_type_with_type_info(
            info, written.args, written, written.empty_tuple_index
        )

    return analyze_str


class Module:
    """A module that mypy has parsed and is about to analyse."""

    def __init__(self, analyzer: SemanticAnalyzer) -> None:
        self._analyzer = analyzer
        self.tree = analyzer.cur_mod_node
        self.options = analyzer.options
        # Every module that mypy has loaded, which includes all that this one imports.
        self.loaded: dict[str, MypyFile] = analyzer.modules

    def instance(self, fullname: str) -> Instance | None:
        module, _, name = fullname.rpartition(".")
        symbol = self.loaded[module].names.get(name) if module in self.loaded else None
        return Instance(symbol.node, []) if symbol and isinstance(symbol.node, TypeInfo) else None

    def define(self, name: str, node: SymbolNode) -> None:
        """Add a global that no other module can import."""
        self.tree.names[name] = SymbolTableNode(GDEF, node, module_public=False, module_hidden=True)

    def mark(self, name: str, value: str = "") -> None:
        """Add a constant, which the cache keeps and whose changes the daemon notices."""
        variable = Var(name, LiteralType(value, self._analyzer.named_type("builtins.str")))
        variable._fullname = f"{self.tree.fullname}.{name}"
        self.define(name, variable)

    def watch(self, marks: Iterable[str], functions: Iterable[str] = ()) -> None:
        """Have the daemon start on this module and these functions again when a mark changes."""
        targets = {self.tree.fullname, *functions}
        for mark in marks:
            self.tree.plugin_deps.setdefault(make_trigger(mark), set()).update(targets)

    def report(self, diagnostic: Diagnostic) -> None:
        first = self.tree.defs[0] if self.tree.defs else None
        if isinstance(first, Block) and first.is_unreachable:
            return  # A `# type: ignore` at the top covers the whole file.
        span, parent = diagnostic.span, None
        for message in (diagnostic.message, *diagnostic.details):
            told = self._analyzer.errors.report(
                span.line,
                diagnostic.column,
                diagnostics.printable(message),
                _CODES.get(diagnostic.code, errorcodes.MISC),
                severity="note" if parent or diagnostic.severity == "note" else "error",
                origin_span=range(span.line, span.end_line + 1),
                end_line=span.end_line,
                end_column=diagnostic.end_column,
                parent_error=parent,
            )
            parent = parent or told

    def report_fault(self, fault: Exception) -> None:
        message = f"mathflow failed while checking `{self.tree.fullname}`: {fault!r}"
        fix = "this is a fault in mathflow and not in your code; please report it"
        span = Span(self.tree.path, 1, 0, 1, 0)
        self.report(Diagnostic(diagnostics.UNSUPPORTED, message, span, fix=fix))

    def use_ignores(self, span: Span, code: str) -> None:
        """Count each `# type: ignore` in the span that covers the code as used."""
        log = self._analyzer.errors
        for line in range(span.line, span.end_line + 1):
            codes = self.tree.ignored_lines.get(line)
            if codes is not None and (not codes or code in codes):
                log.used_ignored_lines[log.file][line].append(code)
