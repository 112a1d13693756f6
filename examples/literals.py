"""Lists of numbers are shaped constants, so mathematics can be written as it is on paper."""

# pyright has no plugins, and so cannot learn that these lists are tensors.
# pyright: reportOperatorIssue=false

import tensorflow as tf

import mathflow as mf
from mathflow import Int32


@mf.model
def product() -> Int32[2, 1]:
    return [[2, 0], [0, 1]] @ [[2], [3]]


@mf.model
def total() -> Int32[1]:
    return [1] + [2] + [3]


@mf.model
def scaled_difference() -> Int32[1]:
    return [2] * ([100] - [50])


@mf.model
def side_by_side() -> Int32[2, 2]:
    column = [[2], [3]]
    return tf.concat([column, column], axis=1)


def main() -> None:
    for model in (product, total, scaled_difference, side_by_side):
        print(f"{model.__name__}: {model().numpy().tolist()}")


if __name__ == "__main__":
    main()
