"""Matching arguments to parameters, worked out once for each form that a call takes."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from inspect import Signature, signature
from typing import Any

_MOST_FORMS = 4096


class _Key:
    """Stands for a signature in a cache, as hashing the signature itself is slow."""

    __slots__ = ("signature",)

    def __init__(self, signature: Signature) -> None:
        self.signature = signature

    def __hash__(self) -> int:
        return id(self.signature)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Key) and other.signature is self.signature


def arguments(
    parameters: Signature, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the value of each parameter, in their order, or raise `TypeError` as Python would."""
    defaults, places = _form(_Key(parameters), len(args), tuple(kwargs))
    bound = defaults.copy()
    for name, place in places:
        if isinstance(place, dict):
            bound[name] = {keyword: kwargs[keyword] for keyword in place}
        elif isinstance(place, tuple):
            bound[name] = tuple(args[index] for index in place)
        else:
            bound[name] = args[place] if isinstance(place, int) else kwargs[place]
    return bound


@lru_cache(_MOST_FORMS)
def _form(
    key: _Key, count: int, keywords: tuple[str, ...]
) -> tuple[dict[str, Any], list[tuple[str, Any]]]:
    """Bind each argument's position or keyword in the place of its value."""
    bound = key.signature.bind(*range(count), **{keyword: keyword for keyword in keywords})
    # Each call needs a dict of its own for `**kwargs`, even an empty one.
    gathering = (p.name for p in key.signature.parameters.values() if p.kind is p.VAR_KEYWORD)
    given = {*bound.arguments, *gathering}
    bound.apply_defaults()
    return bound.arguments, [item for item in bound.arguments.items() if item[0] in given]


@lru_cache(_MOST_FORMS)
def accepts(function: Callable[..., object], count: int, keywords: tuple[str, ...]) -> bool:
    """Tell whether a function takes this many arguments by position, and these by keyword."""
    try:
        signature(function).bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return True
