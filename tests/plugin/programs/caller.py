"""No decorator and no import of mathflow, and the model is two imports away."""

import tensorflow as tf

from relay import fine


def main() -> None:
    fine(tf.zeros([8, 2]))
    fine([[1.0, 2.0, 3.0]])  # error: tensor-shape
