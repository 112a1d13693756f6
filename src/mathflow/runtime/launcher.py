"""Running a model from the command line: reading `ARG=VALUE`, and printing the result.

`mathflow run` imports this. `mathflow emit --main` copies it into the module that it generates,
so it must need nothing of mathflow.
"""

import ast
import inspect
import re
import sys
from typing import Any

import numpy as np
import tensorflow as tf


class UsageError(Exception):
    pass


def read_value(name: str, text: str, is_text: bool) -> Any:
    if text.endswith(".npy") and not is_text:
        try:
            array = np.load(text, allow_pickle=False)
        except (OSError, ValueError, EOFError) as error:
            raise UsageError(f"cannot load `{name}` from {text}: {error}") from None
        return array.astype(array.dtype.newbyteorder("="))
    try:
        value = ast.literal_eval(text)
    except (SyntaxError, ValueError, TypeError, MemoryError, RecursionError):
        if is_text:
            return text
        raise UsageError(f"`{name}` must be a Python literal or a .npy file: {text!r}") from None
    return text if is_text and isinstance(value, int | float) else value


def read_arguments(model: Any, words: Any, texts: Any) -> Any:
    """Return the arguments by name. Those in `texts` are strings, and need no quotes."""
    parameters = inspect.signature(model).parameters
    named = {n: p for n, p in parameters.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}
    usage = "the arguments are " + (" ".join(f"{name}=VALUE" for name in named) or "none")
    arguments = {}
    for word in words:
        name, equals, text = word.partition("=")
        if not equals or name not in named or name in arguments:
            raise UsageError(f"cannot use {word[:60]!r}: {usage}, each given once")
        arguments[name] = read_value(name, text, name in texts)
    for name, parameter in named.items():
        if name not in arguments and parameter.default is parameter.empty:
            raise UsageError(f"`{name}` is missing: {usage}")
    return arguments


def call(model: Any, arguments: Any) -> Any:
    parameters = inspect.signature(model).parameters.values()
    leading = [arguments.pop(p.name, p.default) for p in parameters if p.kind is p.POSITIONAL_ONLY]
    return model(*leading, **arguments)


def show(result: Any, label: str = "") -> None:
    lead = f"{label}: " if label else ""
    if isinstance(result, tf.Tensor | tf.Variable):
        title = re.sub(r"^(bf|q?u?.)", lambda start: start[0].upper(), result.dtype.name)
        print(f"{lead}{title}{result.shape.as_list() or '[()]'}\n{result.numpy()}")
    elif isinstance(result, dict | list | tuple) and result:
        keys = result if isinstance(result, dict) else getattr(result, "_fields", None)
        items = result.values() if isinstance(result, dict) else result
        for key, item in zip(keys or range(len(result)), items, strict=True):
            show(item, f"{label or 'result'}[{key!r}]")
    elif hasattr(result, "__dataclass_fields__"):
        show({name: getattr(result, name) for name in result.__dataclass_fields__}, label)
    else:
        print(f"{lead}{result!r}")


def as_tensor(name: str, value: Any, dtype: str) -> Any:
    """Convert as a model does: never a float to an int, and never with overflow."""
    try:
        array = np.asarray(value)
    except ValueError:
        raise UsageError(f"the rows of `{name}` differ in length") from None
    kind, listed = array.dtype.kind, not isinstance(value, np.ndarray)
    if dtype in ("any float", "any integer", "any dtype"):
        wanted = {"any float": "f", "any integer": "u" if kind == "u" else "i"}.get(dtype, kind)
        natural = {"f": "float32", "i": "int32"}.get(wanted) if listed or wanted != kind else None
        dtype = natural or ("string" if kind in "SU" else array.dtype.name)
    accepted = {"bool": "b", "string": "SU"}.get(dtype, "iu" if "int" in dtype else "iuf")
    if array.size and kind not in accepted + "c" * ("complex" in dtype):
        raise UsageError(f"`{name}` must be {dtype}, not {array.dtype}")
    if dtype == "string":
        return tf.constant(array, tf.string)
    with np.errstate(over="ignore"):
        converted = array.astype(tf.as_dtype(dtype).as_numpy_dtype)
    if np.any(converted != array if "int" in dtype else np.isinf(converted) & np.isfinite(array)):
        raise UsageError(f"`{name}` holds a number that overflows {dtype}")
    return tf.constant(converted)


def check_sizes(arguments: Any, shapes: Any, requirements: Any) -> None:
    """Hold arguments to a signature. Its sizes and requirements are Python expressions."""
    sizes: Any = {name: value for name, value in arguments.items() if isinstance(value, int)}
    claims = []
    for name, axes in shapes.items():
        actual = tuple(arguments[name].shape)
        problem = f"`{name}` has shape {list(actual)}, but must be [{', '.join(axes)}]"
        if "..." in axes and len(actual) >= len(axes) - 1:
            cut, end = axes.index("..."), len(actual) - axes[::-1].index("...")
            actual = (*actual[:cut], actual[cut:end], *actual[end:])
        if len(actual) != len(axes):
            raise UsageError(problem)
        for axis, size in zip(axes, actual, strict=True):
            if axis.isidentifier() or axis == "...":
                if axis != "None" and sizes.setdefault(axis, size) != size:
                    raise UsageError(f"{problem} with {axis} = {sizes[axis]}")
            else:
                claims.append((f"{axis} == {size}", problem))
    claims += [(claim, f"the model requires {claim}") for claim in requirements]
    for claim, problem in claims:
        try:
            holds = eval(claim, {}, sizes)
        except NameError:
            continue  # It is about a size that no argument gives directly.
        except ZeroDivisionError:
            holds = False
        if not holds:
            raise UsageError(problem)


def main(model: Any, tensors: Any, texts: Any, requirements: Any) -> int:
    """Run a generated function. `tensors` has the dtype and the axes of each tensor parameter."""
    try:
        arguments = read_arguments(model, sys.argv[1:], texts)
        shapes: Any = {}
        for name, parameter in inspect.signature(model).parameters.items():
            if name in tensors and arguments.setdefault(name, parameter.default) is not None:
                dtype, axes = tensors[name]
                arguments[name] = as_tensor(name, arguments[name], dtype)
                shapes |= {} if axes is None else {name: axes}
        check_sizes(arguments, shapes, requirements)
    except UsageError as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    show(call(model, arguments))
    return 0
