"""`[tool.mathflow]` in pyproject.toml."""

import os
import tomllib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from mathflow.cli.status import Failure


@dataclass(frozen=True, slots=True)
class Settings:
    # The folder of the pyproject.toml.
    root: Path
    exclude: tuple[str, ...] = ()
    strict: bool = False

    def excludes(self, path: Path) -> bool:
        """Match as git does: a pattern with a slash starts at the root, and any other anywhere."""
        if not self.exclude:
            return False
        full = Path(os.path.abspath(path))
        parts = full.relative_to(self.root).parts if full.is_relative_to(self.root) else ()
        prefixes = ["/".join(parts[: n + 1]) for n in range(len(parts))]
        return any(
            fnmatchcase(candidate, pattern.removeprefix("./").strip("/"))
            for pattern in self.exclude
            for candidate in (prefixes if "/" in pattern.rstrip("/") else parts)
        )


def settings_for(path: Path) -> Settings:
    """Return the settings of the nearest pyproject.toml that has some, at or above a path."""
    start = Path(os.path.abspath(path))
    for folder in (start, *start.parents):
        file = folder / "pyproject.toml"
        if os.path.isfile(file) and (table := _table(file)) is not None:
            return _validated(table, file)
    return Settings(start)


def _table(file: Path) -> object:
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool")
    except (OSError, ValueError) as error:
        raise Failure(f"cannot read {file}: {error}") from None
    return tools.get("mathflow") if isinstance(tools, dict) else None


def _validated(table: object, file: Path) -> Settings:
    def refuse(problem: str) -> Failure:
        return Failure(f"in [tool.mathflow] of {file}: {problem}")

    if not isinstance(table, dict):
        raise refuse(f"expected a table, not {table!r}")
    if unknown := sorted(table.keys() - {"exclude", "strict"}):
        raise refuse(f"there is no setting `{unknown[0]}`; the settings are `exclude` and `strict`")
    exclude, strict = table.get("exclude", []), table.get("strict", False)
    if not (isinstance(exclude, list) and all(isinstance(pattern, str) for pattern in exclude)):
        raise refuse(f'`exclude` must be a list of patterns such as ["old/*"], not {exclude!r}')
    if not isinstance(strict, bool):
        raise refuse(f"`strict` must be true or false, not {strict!r}")
    return Settings(file.parent, tuple(exclude), strict)
