"""`mathflow run`, the only command that imports TensorFlow or the user's code."""

import importlib
import importlib.machinery
import importlib.util
import inspect
import os
import sys
import sysconfig
import traceback
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import mathflow
from mathflow.check.expansion import Expansion
from mathflow.cli import status, targets, terminal
from mathflow.cli.inputs import record_parameters, text_inputs
from mathflow.cli.status import Failure


def execute(options: Namespace) -> int:
    path, name = targets.split(options.target)
    if path.suffix.lower() == ".ipynb":
        raise Failure("cannot run a notebook; `mathflow emit --main` makes a script of a model")
    target = targets.load(options.target, any_owner=True)
    key, model = target.only()
    target.refuse_errors()
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    from mathflow.runtime import launcher

    with _as_a_script(path), _user_errors(launcher.UsageError):
        function = _find(module := _import(path), name or key, path)
        records = dict(_record_classes(function, model, module))
        texts = text_inputs(model)
        arguments = launcher.read_arguments(function, options.arguments, texts, records)
        launcher.show(launcher.call(function, arguments, records))
    return status.CLEAN


def _root(path: Path) -> Path:
    """Return the folder above the file's outermost package."""
    folders = Path(os.path.abspath(path)).parents
    return next((f for f in folders if not (f / "__init__.py").is_file()), folders[0])


@contextmanager
def _as_a_script(path: Path) -> Iterator[None]:
    """Let imports find what the checker found, and hide our own command line."""
    before = sys.path[:], sys.argv
    sys.path[:0] = [str(_root(path))]
    sys.path += [os.path.abspath(path.parent), os.getcwd(), os.path.abspath("src")]
    sys.argv = [str(path)]
    try:
        yield
    finally:
        sys.path[:], sys.argv = before


def _import(path: Path) -> ModuleType:
    parts = Path(os.path.abspath(path)).relative_to(_root(path)).with_suffix("").parts
    if len(parts) > 1:
        return importlib.import_module(".".join(parts).removesuffix(".__init__"))
    name = parts[0]
    while name in sys.modules:
        name += "_"
    loader = importlib.machinery.SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_file_location(name, path, loader=loader)
    assert spec is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _find(module: ModuleType, name: str, path: Path) -> Any:
    found: object = module
    for part in name.split("."):
        if inspect.isclass(found) and _needs_an_instance(found, part):
            try:
                inspect.signature(found).bind()
            except TypeError:
                how = f"make one at the top level, and name it as in {path}:instance.{part}"
                raise Failure(f"`{found.__name__}` takes arguments; {how}") from None
            found = found()
        if not hasattr(found, part):
            raise Failure(f"`{name}` cannot be reached from the top level of {path}")
        found = getattr(found, part)
    return found


def _record_classes(
    function: Any, model: Expansion, module: ModuleType
) -> Iterator[tuple[str, type]]:
    """Yield the real class of each parameter that is given field by field."""
    parameters = inspect.signature(function).parameters
    for name, record in record_parameters(model).items():
        title, parameter = record.cls.name, parameters[name]
        # An annotation that is postponed or optional is no class, so a global of that name serves.
        candidates = parameter.annotation, type(parameter.default), vars(module).get(title)
        if found := [c for c in candidates if inspect.isclass(c) and c.__name__ == title]:
            yield name, found[0]
        elif parameter.default is parameter.empty:
            raise Failure(f"cannot make `{name}`: import `{title}` by that name at the top level")


def _needs_an_instance(cls: type, method: str) -> bool:
    return not isinstance(inspect.getattr_static(cls, method, None), staticmethod | classmethod)


@contextmanager
def _user_errors(usage_error: type[Exception]) -> Iterator[None]:
    try:
        yield
    except (Failure, BrokenPipeError):
        raise
    except usage_error as error:
        raise Failure(str(error)) from None
    except mathflow.MathflowError as error:
        targets.show(error.diagnostics)
        count = terminal.counted(len(error.diagnostics), "error")
        message = f"stopped by {count}" if error.diagnostics else str(error)
        raise Failure(message, status.ERRORS) from None
    except (Exception, SystemExit) as error:
        raise Failure(_in_user_code(error), status.ERRORS) from None


def _in_user_code(error: BaseException) -> str:
    """Describe an exception, with only those frames that are the user's."""
    libraries = (
        *(sysconfig.get_path(kind) for kind in ("stdlib", "purelib", "platlib")),
        os.path.dirname(mathflow.__file__),
    )
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith((*libraries, "<"))
    ]
    return "".join([f"{type(error).__name__}: {error}\n", *traceback.format_list(frames)]).rstrip()
