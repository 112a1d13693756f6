"""A Kalman filter, written as in the textbook. The optimizer solves in place of inverting."""

from typing import Annotated, NamedTuple

import numpy as np
import tensorflow as tf

import mathflow as mf
from mathflow import Float64

# The sizes of the state and of an observation, and the number of steps.
N, M, T = mf.dims("N M T")


class System(NamedTuple):
    transition: Float64[N, N]
    process_noise: Float64[N, N]
    sensor: Float64[M, N]
    sensor_noise: Annotated[Float64[M, M], mf.PositiveDefinite]


class Belief(NamedTuple):
    mean: Float64[N]
    covariance: Annotated[Float64[N, N], mf.Symmetric]


@mf.model
def predict(system: System, belief: Belief) -> Belief:
    f, q = system.transition, system.process_noise
    return Belief(tf.linalg.matvec(f, belief.mean), f @ belief.covariance @ tf.transpose(f) + q)


@mf.model
def update(system: System, belief: Belief, observation: Float64[M]) -> Belief:
    h, r = system.sensor, system.sensor_noise
    x, p = belief
    gain = p @ tf.transpose(h) @ tf.linalg.inv(h @ p @ tf.transpose(h) + r)
    surprise = observation - tf.linalg.matvec(h, x)
    return Belief(x + tf.linalg.matvec(gain, surprise), p - gain @ h @ p)


@mf.model
def track(system: System, prior: Belief, observations: Float64[T, M]) -> Float64[T, N]:
    """Return the mean of the state after each observation."""
    beliefs = tf.scan(
        lambda belief, seen: update(system, predict(system, belief), seen), observations, prior
    )
    return beliefs.mean


def main() -> None:
    """Estimate a velocity from noisy positions."""
    system = System(
        transition=np.array([[1.0, 1.0], [0.0, 1.0]]),
        process_noise=1e-4 * np.eye(2),
        sensor=np.array([[1.0, 0.0]]),
        sensor_noise=np.eye(1),
    )
    positions = 0.5 * np.arange(100) + np.random.default_rng(0).normal(size=100)
    means = track(system, Belief(np.zeros(2), 10 * np.eye(2)), positions[:, None])
    print(f"true velocity 0.500, estimated {means[-1, 1]:.3f}")


if __name__ == "__main__":
    main()
