"""All that the plugin takes from mypy beyond its plugin interface and its syntax tree."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TypeAlias, cast

from mypy import errorcodes, errors
from mypy.nodes import GDEF, Block, MypyFile, SymbolNode, SymbolTableNode, TypeInfo, Var
from mypy.plugin import AnalyzeTypeContext
from mypy.semanal import SemanticAnalyzer
from mypy.server.trigger import make_trigger
from mypy.typeanal import TypeAnalyser
from mypy.types import Instance, LiteralType, Type

# mypy must know the codes as soon as it has loaded the plugin, which is before the engine is.
_CODES = {
    code: errorcodes.ErrorCode(code, description, "mathflow")
    for code, description in {
        "tensor-shape": "Check the shapes of tensors",
        "tensor-dtype": "Check the dtypes of tensors",
        "tensor-literal": "Check literal arrays",
        "tensor-gradient": "Check the uses of gradient tapes",
        "tensor-unsupported": "Refuse Python that a model cannot contain",
        "tensor-suspicious": "Refuse tensor code that runs but is almost surely a mistake",
        "tensor-unchecked": "Note where a shape is lost",
    }.items()
}
# mypy prints the code of a note only if it is listed here.
errors.SHOW_NOTE_CODES.update(["tensor-unchecked", "tensor-suspicious"])

TypeHook: TypeAlias = Callable[[AnalyzeTypeContext], Type]


class StartOfModule:
    """Calls `start` before each module is analysed, by way of the hook for the type `str`.

    mypy has no hook for a module. But the first thing that it does with one, in a worker or in the
    daemon too, is to declare `__name__: __builtins__.str`.
    """

    def __init__(self, start: Callable[[Module], None]) -> None:
        self._start = start
        self._analyzer: SemanticAnalyzer | None = None

    def hook(self) -> TypeHook | None:
        """Leave every other `str` to mypy, whose compiled code is much quicker."""
        if self._analyzer and "__name__" in self._analyzer.cur_mod_node.names:
            return None
        return self._analyze_str

    def _analyze_str(self, ctx: AnalyzeTypeContext) -> Type:
        types, written = cast(TypeAnalyser, ctx.api), ctx.type
        if written.name == "__builtins__.str" and isinstance(types.api, SemanticAnalyzer):
            analyzer = self._analyzer = types.api
            if "__name__" not in analyzer.cur_mod_node.names and not analyzer.is_typeshed_stub_file:
                self._start(Module(analyzer))
        info = types.named_type("builtins.str").type
        return types.analyze_type_with_type_info(
            info, written.args, written, written.empty_tuple_index
        )


class Module:
    """A module that mypy has parsed and is about to analyse."""

    def __init__(self, analyzer: SemanticAnalyzer) -> None:
        self._analyzer = analyzer
        self.tree = analyzer.cur_mod_node
        self.options = analyzer.options
        # Every module that mypy has loaded, which includes all that this one imports.
        self.loaded: dict[str, MypyFile] = analyzer.modules

    @property
    def is_in_daemon(self) -> bool:
        return self.options.fine_grained_incremental or self.options.cache_fine_grained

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

    def report(
        self, code: str, messages: Iterable[str], place: tuple[int, int, int, int], is_note: bool
    ) -> None:
        """Report the first message from one line and column to another, with the rest as notes."""
        first = self.tree.defs[0] if self.tree.defs else None
        if isinstance(first, Block) and first.is_unreachable:
            return  # A `# type: ignore` at the top covers the whole file.
        (line, column, end_line, end_column), parent = place, None
        for message in messages:
            told = self._analyzer.errors.report(
                line,
                column,
                message,
                _CODES.get(code, errorcodes.MISC),
                severity="note" if parent or is_note else "error",
                origin_span=range(line, end_line + 1),
                end_line=end_line,
                end_column=end_column,
                parent_error=parent,
            )
            parent = parent or told

    def use_ignores(self, first_line: int, last_line: int, code: str) -> None:
        """Count each `# type: ignore` on these lines that covers the code as used."""
        log = self._analyzer.errors
        for line in range(first_line, last_line + 1):
            codes = self.tree.ignored_lines.get(line)
            if codes is not None and (not codes or code in codes):
                log.used_ignored_lines[log.file][line].append(code)
