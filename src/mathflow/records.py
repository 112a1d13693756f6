"""Immutable records that are quick to make, for the values of which a check makes millions."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar, dataclass_transform

_T = TypeVar("_T")


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def record(*, eq: bool = True, **options: bool) -> Callable[[type[_T]], type[_T]]:
    """Make a hashable dataclass that only mypy holds frozen, so `__init__` is thrice as quick."""

    def make(cls: type[_T]) -> type[_T]:
        hashed = eq and "__hash__" not in vars(cls)
        return dataclasses.dataclass(cls, slots=True, eq=eq, unsafe_hash=hashed, **options)

    return make
