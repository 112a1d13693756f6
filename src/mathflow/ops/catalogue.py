"""TensorFlow's names, parameters and dtypes, as tools/make_catalogue.py recorded them."""

import ast
import json
from collections.abc import Iterable
from functools import cache
from inspect import Parameter, Signature
from pathlib import Path
from typing import Any

from mathflow.ops.values import Unknown
from mathflow.shapes import dtypes


@cache
def _section(title: str) -> dict[str, Any]:
    section: dict[str, Any] = _catalogue()[title]
    return section


@cache
def _catalogue() -> Any:
    return json.loads(Path(__file__).with_name("catalogue.json").read_text())


def canonical(name: str) -> str:
    """Return the one name under which a function is filed: `tf.matmul` for `tf.linalg.matmul`."""
    return str(_section("aliases").get(name, name))


def has(name: str) -> bool:
    return name in _section("functions")


def aliases(name: str) -> list[str]:
    return [alias for alias, target in _section("aliases").items() if target == name]


def constant(name: str) -> str | None:
    """Return the string that a name stands for, or for a dtype its own name.

    `tf.image.ResizeMethod.BICUBIC` gives "bicubic", and `tf.half` gives "float16".
    """
    value: str | None = _section("constants").get(name)
    return value


def is_module(name: str) -> bool:
    return name in _section("others")


@cache
def members(module: str) -> frozenset[str]:
    """Return every public name of a catalogued module."""
    paths = (path.rpartition(".") for path in [*_section("functions"), *_section("aliases")])
    return frozenset([*_section("others")[module], *(n for m, _, n in paths if m == module)])


@cache
def signature(name: str) -> Signature | None:
    parameters_text = _section("functions").get(name)
    return None if parameters_text is None else parse_signature(parameters_text)


@cache
def allowed_dtypes(op: str) -> frozenset[str]:
    """Return the names of the dtypes that an op takes: `"Rsqrt"`, or `"GatherV2.Tindices"`."""
    op, _, attribute = op.partition(".")
    return frozenset(_section("ops")[op][attribute or "T"].split())


def parse_signature(parameters_text: Iterable[str]) -> Signature:
    parameters = []
    kind: Any = Parameter.POSITIONAL_OR_KEYWORD
    for text in parameters_text:
        name, given, default = text.partition("=")
        if name.startswith("**"):
            parameters.append(Parameter(name[2:], Parameter.VAR_KEYWORD))
        elif name.startswith("*"):
            kind = Parameter.KEYWORD_ONLY
            parameters += [Parameter(name[1:], Parameter.VAR_POSITIONAL)] if name[1:] else []
        else:
            value = _parse_default(default) if given else Parameter.empty
            parameters.append(Parameter(name, kind, default=value))
    return Signature(parameters)


def _parse_default(text: str) -> object:
    if text == "?":
        return Unknown()
    return dtypes.from_name(text[3:]) if text.startswith("tf.") else ast.literal_eval(text)
