"""What a global switch holds where an evaluation starts, given what other code may have set."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from weakref import WeakKeyDictionary

from mathflow.check.modules import FileScope, Loader
from mathflow.check.relevance import Relevance
from mathflow.check.state.switches import DATA_FORMAT, NUMPY_BEHAVIOR, SWITCHES, Switch
from mathflow.check.state.values import Value
from mathflow.check.syntax import names
from mathflow.check.syntax.caching import per_node
from mathflow.check.syntax.neighbours import Neighbours, Unsaved
from mathflow.check.syntax.source import Unreadable
from mathflow.ops.values import Unknown

_SETTERS = tuple(setter for switch in SWITCHES for setter in switch.setters)
_OTHER_BACKEND = re.compile(r"KERAS_BACKEND\b(?!\W*tensorflow)")
_OTHER_LIBRARY = re.compile(r"^(?:import|from) (?:jax|torch)\b", re.MULTILINE)


class Ambient:
    def __init__(self, project: Loader, text_of: Callable[[Path], str], unsaved: Unsaved) -> None:
        self._project, self._text_of = project, text_of
        self.may_set = Relevance(_SETTERS, text_of, project.locate)
        self._neighbours = Neighbours(_setters_and_imports, unsaved)
        self._folder = cache(self._read_folder)
        self._asked: set[tuple[Switch, FileScope]] = set()
        self._at_start = WeakKeyDictionary[FileScope, dict[Switch, Value]]()

    def refresh(self, file: str) -> bool:
        """Learn that a file's text has changed. Tell whether modules may now start otherwise."""
        if differs := self._neighbours.refresh(file):
            self._folder.cache_clear()
        return differs

    def before(self, switch: Switch, module: FileScope) -> Value:
        """Return the value with which a module's top level starts: that left by its imports."""
        # Modules import one another along so many paths that each must be asked only once.
        known = self._at_start.setdefault(module, {})
        if switch not in known:
            if (switch, module) in self._asked:
                # The modules import each other.
                return Unknown()
            known[switch] = self._left_by_imports(switch, module)
        return known[switch]

    def _left_by_imports(self, switch: Switch, module: FileScope) -> Value:
        if _is_set_from_outside(switch, module.source.text):
            return Unknown()
        path, values = Path(module.source.path), list[Value]()
        self._asked.add((switch, module))
        try:
            for file in self.may_set.imported_files(path):
                if self.may_set(file) and (used := self._project.load(file)) is not module:
                    module.uses.add(used)
                    values.append(self._left_by(switch, used))
        except Unreadable:
            return Unknown()
        finally:
            self._asked.remove((switch, module))
        if changed := [value for value in values if not switch.is_default(value)]:
            return changed[0] if all(value == changed[0] for value in changed) else Unknown()
        return Unknown() if self._is_set_by_an_importer(switch, path) else switch.default

    def _left_by(self, switch: Switch, module: FileScope) -> Value:
        """Run a module only if it can reach a setter, as most only hand on what they found."""
        path = Path(module.source.path)
        near = filter(self.may_set.is_named_in, (path, *self.may_set.imported_files(path)))
        texts = map(self._text_of, near)
        if not any(setter in text for text in texts for setter in switch.setters):
            return self.before(switch, module)
        module.run()
        return self.after(switch, module)

    def after(self, switch: Switch, module: FileScope) -> Value:
        """Return the value that a module's functions find, whenever they are called."""
        if _is_set_in_a_function(switch, module):
            return Unknown()
        cell = module.store.program.get(switch.key) if module.store else None
        return cell.value if cell else self.before(switch, module)

    def _is_set_by_an_importer(self, switch: Switch, path: Path) -> bool:
        """Tell whether a file beside this one sets the switch, and one imports this one."""
        if path.suffix == ".ipynb":
            return False
        setters, imports = self._folder(path.parent)
        elsewhere = any(setters.get(name, set()) - {path.name} for name in switch.setters)
        return elsewhere and path.stem in imports

    def _read_folder(self, folder: Path) -> tuple[dict[str, set[str]], set[str]]:
        """Return the files that name each setter, and if any does, the words of all imports."""
        files = self._neighbours.within(folder)
        setters: dict[str, set[str]] = {}
        for name, (named, _) in files.items():
            for setter in named:
                setters.setdefault(setter, set()).add(name)
        lines = (imports for _, imports in files.values())
        return setters, set(re.findall(r"\w+", " ".join(lines)) if setters else ())


def _is_set_from_outside(switch: Switch, text: str) -> bool:
    """Tell whether a script may choose another backend, or count on a `keras.json` that does."""
    if switch not in (NUMPY_BEHAVIOR, DATA_FORMAT):
        return False
    if "KERAS_BACKEND" in text:
        return switch is NUMPY_BEHAVIOR and bool(_OTHER_BACKEND.search(text))
    return "tensorflow" not in text and "keras" in text and bool(_OTHER_LIBRARY.search(text))


def _is_set_in_a_function(switch: Switch, module: FileScope) -> bool:
    if not any(setter in module.source.text for setter in switch.setters):
        return False
    return not _named_in_functions(module.source.tree).isdisjoint(switch.setters)


@per_node
def _named_in_functions(tree: ast.Module) -> set[str]:
    functions = (n for n in ast.walk(tree) if isinstance(n, ast.FunctionDef))
    return names.last_names(functions).intersection(_SETTERS)


def _setters_and_imports(text: str) -> tuple[list[str], str]:
    imports = " ".join(line for line in text.splitlines() if "import " in line)
    return [setter for setter in _SETTERS if setter in text], imports
