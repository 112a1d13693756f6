"""mypy's own checks go on inside models."""

from dataclasses import dataclass

import mathflow as mf
from mathflow import Float32

B = mf.Dim("B")


@dataclass
class Config:
    name: str
    depth: int


def label(name: str) -> str:
    return name


@mf.model
def careless(x: Float32[B, 2], config: Config):
    label(config.depth)  # error: arg-type
    print(config.name + 1)  # error: operator
    print(config.dept)  # error: attr-defined
    count: int = "two"  # error: assignment
    return x * len(label(count))  # error: arg-type


def depth_of(config: Config) -> str:
    return config.depth  # error: return-value


@mf.model
def through_a_helper(x: Float32[B, 2], config: Config):
    print(depth_of(config))
    return x


def plain(x: str[int]) -> None:  # error: type-arg
    print([1] - [2])  # error: operator
    print(missing)  # error: name-defined
    careless([[1.0, 2.0]], "config")  # error: arg-type
