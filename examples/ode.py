"""An adaptive Runge-Kutta solver. Its path grows inside a `while` loop on tensors."""

from collections.abc import Callable

import tensorflow as tf

import mathflow as mf
from mathflow import Float64


def lotka_volterra(populations: Float64[2], rates: Float64[4]) -> Float64[2]:
    prey, predators = tf.unstack(populations)
    birth, hunting, death, feeding = tf.unstack(rates)
    return populations * tf.stack([birth - hunting * predators, feeding * prey - death])


def runge_kutta(slope: Callable[[Float64], Float64], y: Float64, h: Float64[()]) -> Float64:
    k1 = slope(y)
    k2 = slope(y + h / 2 * k1)
    k3 = slope(y + h / 2 * k2)
    k4 = slope(y + h * k3)
    return y + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)


@mf.model
def solve(
    start: Float64[2], rates: Float64[4], end: Float64[()], tolerance: float = 1e-8
) -> tuple[Float64[None], Float64[None, 2]]:
    """Return the times that it stepped to, and the populations at each."""

    def slope(y: Float64[2]) -> Float64[2]:
        return lotka_volterra(y, rates)

    t, y, h = tf.zeros_like(end), start, end / 100
    times, path = t[None], y[None]
    while t < end:
        h = tf.minimum(h, end - t)
        # One whole step against two halves tells how large the error is.
        fine = runge_kutta(slope, runge_kutta(slope, y, h / 2), h / 2)
        error = tf.reduce_max(tf.abs(fine - runge_kutta(slope, y, h)))
        if error <= tolerance:
            t, y = t + h, fine
            times = tf.concat([times, t[None]], axis=0)
            path = tf.concat([path, y[None]], axis=0)
        h *= tf.clip_by_value(0.9 * (tolerance / error) ** 0.2, 0.2, 2.0)
    return times, path


def main() -> None:
    times, path = solve([10.0, 5.0], [1.5, 1.0, 3.0, 1.0], 10.0)
    print(f"{len(times) - 1} steps to {path[-1, 0]:.4f} prey and {path[-1, 1]:.4f} predators")


if __name__ == "__main__":
    main()
