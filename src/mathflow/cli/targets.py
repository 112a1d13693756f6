"""`FILE[:NAME]`: the models that a command works on."""

import difflib
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from mathflow import diagnostics
from mathflow.check.analysis import check_file
from mathflow.check.expansion import Expansion
from mathflow.check.project import Project
from mathflow.check.state.findings import distinct
from mathflow.cli import status, terminal
from mathflow.cli.status import Failure
from mathflow.diagnostics import Diagnostic


@dataclass(frozen=True, slots=True)
class Target:
    path: Path
    models: dict[str, Expansion]
    # The file, and those that its check has read.
    files: list[str]

    def only(self) -> tuple[str, Expansion]:
        """Return the model, for a command that takes just one."""
        (name, model), *others = self.models.items()
        if others:
            raise Failure(f"name a model, as in {self.path}:{name}; there are {_list(self.models)}")
        return name, model

    def errors(self) -> list[Diagnostic]:
        """Return the errors of the models, and of the models that they call."""
        reached = dict.fromkeys(pending := list(self.models.values()))
        while pending:
            new = [callee for callee in pending.pop().callees if callee not in reached]
            reached |= dict.fromkeys(new)
            pending += new
        sources = {model.function.source.path: model.function.source for model in reached}
        errors = []
        for finding in distinct(finding for model in reached for finding in model.findings):
            error, source = finding.diagnostic, sources.get(finding.diagnostic.span.file)
            if error.severity == "error" and not finding.silenced:
                errors.append(source.as_reported(error) if source else error)
        return errors

    def refuse_errors(self) -> None:
        if errors := self.errors():
            show(errors)
            raise Failure(f"stopped by {terminal.counted(len(errors), 'error')}", status.ERRORS)


def load(spelled: str, any_owner: bool = False) -> Target:
    """With `any_owner`, `net.call` stands for the method of that name, whatever `net` may be."""
    path, name = split(spelled)
    report = check_file(Project(), path, always_parse=True)
    # One cell that does not parse leaves the rest of a notebook of use.
    if any(d.code == diagnostics.SYNTAX and d.cell is None for d in report.diagnostics):
        show(report.diagnostics)
        raise Failure(f"cannot read {path}")
    # An earlier definition of a name, `name:line`, can be asked for but is not offered.
    models = {key: model for key, model in report.models.items() if ":" not in key}
    if not models:
        raise Failure(f"{path} defines no model; decorate a function with `@mf.model`")
    files = [str(path), *report.dependencies]
    if name is None:
        return Target(path, models, files)
    methods = [key for key in models if key.endswith("." + name.rpartition(".")[2])]
    if any_owner and methods and "." in name and name not in models:
        name = methods[-1]
    if name not in report.models:
        members = [key for key in models if key.startswith(name + ".")]
        close = methods or members or difflib.get_close_matches(name, models, n=1)
        hint = f"did you mean `{close[0]}`?" if close else f"it has {_list(models)}"
        raise Failure(f"{path} has no model `{name}`; {hint}")
    return Target(path, {name: report.models[name]}, files)


def split(spelled: str) -> tuple[Path, str | None]:
    """Split at the colon that follows the file's name, which may hold colons itself."""
    for cut in [len(spelled), *(i for i in reversed(range(len(spelled))) if spelled[i] == ":")]:
        if os.path.exists(spelled[:cut]):
            return Path(spelled[:cut]), spelled[cut + 1 :] or None
    return Path(spelled.rpartition(":")[0] or spelled), None


def _list(models: dict[str, Expansion]) -> str:
    return ", ".join(f"`{name}`" for name in models)


def show(found: Iterable[Diagnostic]) -> None:
    sys.stdout.flush()
    for diagnostic in found:
        print(diagnostic.render(paint=terminal.painter(sys.stderr)), end="\n\n", file=sys.stderr)
