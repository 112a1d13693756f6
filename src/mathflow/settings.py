"""`[tool.mathflow]` in pyproject.toml, for the command, the mypy plugin and the editor."""

from __future__ import annotations

import os
import re
import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeAlias, get_args

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

# What is checked: all code that reaches TensorFlow or Keras, or only models and the calls of them.
CheckScope: TypeAlias = Literal["all", "models"]
_NAMES = ("exclude", "scope", "strict")


class BadSettings(Exception):
    """The settings cannot be read. The message is for the user."""


@dataclass(frozen=True, slots=True)
class Settings:
    # The folder of the pyproject.toml.
    root: Path
    exclude: tuple[str, ...] = ()
    strict: bool = False
    scope: CheckScope = "all"

    def excludes(self, path: Path) -> bool:
        """Tell whether git would ignore a path, were `exclude` a .gitignore at the root."""
        full = Path(os.path.abspath(path))
        if not self.exclude or not full.is_relative_to(self.root):
            return False
        patterns, parts = _compiled(self.exclude), full.relative_to(self.root).parts
        # As in git, `!` brings back nothing that lies in an excluded folder.
        folders = ["/".join(parts[:n]) + "/" for n in range(1, len(parts) + os.path.isdir(full))]
        return any(map(patterns.match_file, [*folders, "/".join(parts)]))


@cache
def _compiled(patterns: tuple[str, ...]) -> GitIgnoreSpec:
    # Only a project that excludes something pays for the import.
    from pathspec import GitIgnoreSpec

    # `./a` means `/a`. pathspec takes `a/**` to match the folder `a` itself, which git does not.
    anchored = (re.sub(r"^\./", "/", pattern) for pattern in patterns)
    return GitIgnoreSpec.from_lines(re.sub(r"/\*\*$", "/**/*", pattern) for pattern in anchored)


def settings_for(path: Path) -> Settings:
    """Return the settings of the nearest pyproject.toml that has some, at or above a path."""
    for file in candidate_files(path):
        if os.path.isfile(file) and (table := _table(file)) is not None:
            return _validated(table, file)
    return Settings(Path(os.path.abspath(path)))


def candidate_files(path: Path) -> list[Path]:
    """Return each place where the settings for a path may be, the nearest first."""
    start = Path(os.path.abspath(path))
    return [folder / "pyproject.toml" for folder in (start, *start.parents)]


def _table(file: Path) -> object:
    try:
        tools = tomllib.loads(file.read_text(encoding="utf-8-sig")).get("tool")
    except (OSError, ValueError) as error:
        raise BadSettings(f"cannot read {file}: {error}") from None
    return tools.get("mathflow") if isinstance(tools, dict) else None


def _validated(table: object, file: Path) -> Settings:
    def refuse(problem: str) -> BadSettings:
        return BadSettings(f"in [tool.mathflow] of {file}: {problem}")

    if not isinstance(table, dict):
        raise refuse(f"expected a table, not {table!r}")
    if unknown := sorted(table.keys() - set(_NAMES)):
        known = ", ".join(f"`{name}`" for name in _NAMES)
        raise refuse(f"there is no setting `{unknown[0]}`; the settings are {known}")
    exclude, strict = table.get("exclude", []), table.get("strict", False)
    if not (isinstance(exclude, list) and all(isinstance(pattern, str) for pattern in exclude)):
        raise refuse(f'`exclude` must be a list of patterns such as ["old/*"], not {exclude!r}')
    try:
        if exclude:
            _compiled(tuple(exclude))
    except (ValueError, re.error) as error:
        raise refuse(f"`exclude` holds a pattern that is not valid: {error}") from None
    if not isinstance(strict, bool):
        raise refuse(f"`strict` must be true or false, not {strict!r}")
    if (scope := table.get("scope", "all")) not in get_args(CheckScope):
        raise refuse(f'`scope` must be "all" or "models", not {scope!r}')
    return Settings(file.parent, tuple(exclude), strict, scope)
