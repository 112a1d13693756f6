"""Where scripts take their settings from: the command line and the environment.

A script is checked as it runs with no arguments, so an option has its default. What only the
environment can tell is unknown.
"""

from __future__ import annotations

from dataclasses import dataclass

from mathflow.check.evaluator import Evaluator
from mathflow.check.library_objects import LibraryObject
from mathflow.check.semantics import containers
from mathflow.check.state.certainty import free_flag
from mathflow.check.state.values import Dict, External, Invocation, List, Truth, Value
from mathflow.check.stubs.registry import implements
from mathflow.ops.values import Unknown
from mathflow.shapes.size import Size

_FLAGS = {"store_true": False, "store_false": True}


@dataclass(frozen=True, eq=False)
class Parser(LibraryObject):
    """An `ArgumentParser` or a group of one. The dict holds the value of each option."""

    options: Dict


def _set(ev: Evaluator, parser: Parser, values: dict[str, Value]) -> None:
    if isinstance(held := parser.options.cell.value, dict):
        ev.store.write(parser.options.cell, held | values)


@implements("argparse.ArgumentParser")
def _parser(ev: Evaluator, call: Invocation, *args: Value, **kwargs: Value) -> Value:
    if kwargs.keys() & {"parents", "argument_default"}:
        return NotImplemented
    return Parser(containers.new_dict(ev, {}))


@implements("Parser.add_argument_group", "Parser.add_mutually_exclusive_group")
def _group(ev: Evaluator, call: Invocation, parser: Parser, *args: Value, **kwargs: Value) -> Value:
    return parser


@implements("Parser.add_argument", unspread=True)
def _add(ev: Evaluator, call: Invocation, parser: Parser, /, *names: Value, **how: Value) -> Value:
    written = [name for name in names if isinstance(name, str)]
    long = next((name for name in written if name.startswith("--")), written[0] if written else "")
    target = how.get("dest", long.lstrip("-").replace("-", "_"))
    if isinstance(target, str) and target and len(written) == len(names):
        is_optional = long.startswith("-") and how.get("required", False) is False
        known = is_optional and not call.unspread
        _set(ev, parser, {target: _default(ev, call, how) if known else _given(how)})
    return Unknown()


def _given(how: dict[str, Value]) -> Value:
    """Return what stands for any value of an option."""
    if how.get("type") == External("builtins.int") and "nargs" not in how:
        return Size.fresh(signed=True)
    return Unknown(external=True)


def _default(ev: Evaluator, call: Invocation, how: dict[str, Value]) -> Value:
    action, default = how.get("action"), how.get("default")
    if isinstance(action, str) and action in _FLAGS:
        # People run a script with and without its switches, so both ways are checked.
        return Truth(free_flag())
    if default is None or action not in (None, "store"):
        # A script seldom runs without such an option, and says so in its own way.
        return Unknown(external=True)
    if isinstance(default, str) and "type" in how:
        return ev.call(how["type"], call.passing(default))
    return default


@implements("Parser.set_defaults")
def _set_defaults(ev: Evaluator, call: Invocation, parser: Parser, /, **values: Value) -> Value:
    _set(ev, parser, values)
    return None


@implements("Parser.parse_args")
def _parse(ev: Evaluator, call: Invocation, parser: Parser, args: Value = None) -> Value:
    held = parser.options.cell.value
    is_empty = isinstance(args, List) and args.cell.value == ()
    if not isinstance(held, dict) or not (args is None or args == "" or is_empty):
        return Unknown(external=True)
    return containers.new_instance(ev, containers.PLAIN_OBJECT, held)


@implements("Parser.parse_known_args")
def _parse_known(ev: Evaluator, call: Invocation, parser: Parser, args: Value = None) -> Value:
    return _parse(ev, call, parser, args), Unknown(external=True)


@implements("argparse.Namespace")
def _namespace(ev: Evaluator, call: Invocation, /, **values: Value) -> Value:
    return containers.new_instance(ev, containers.PLAIN_OBJECT, values)
