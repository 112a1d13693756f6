"""Reading signatures and annotations, which from Python 3.14 on are evaluated when first read."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from typing import Any, TypeVar

_Result = TypeVar("_Result")


def signature(function: Callable[..., Any], follow_wrapped: bool = True) -> inspect.Signature:
    return _read(inspect.signature, "annotation_format", function, follow_wrapped=follow_wrapped)


def annotations_of(definition: Any) -> dict[str, Any]:
    return _read(inspect.get_annotations, "format", definition)


def _read(read: Callable[..., _Result], keyword: str, thing: object, **options: object) -> _Result:
    """If an annotation names what only a type checker imports, read all of them as strings."""
    try:
        return read(thing, **options)
    except NameError:
        if sys.version_info >= (3, 14):
            from annotationlib import Format

            return read(thing, **options, **{keyword: Format.STRING})
        raise
