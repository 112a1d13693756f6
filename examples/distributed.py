"""A training step on `tf.distribute`. Each replica runs the model on its share of the batch."""

import numpy as np
import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B, D = mf.dims("B D")


class Regression(tf.Module):
    w: Float32[D]

    def __init__(self, features: int, rate: float = 0.1) -> None:
        super().__init__()
        self.w = tf.Variable(tf.zeros([features]))
        self.b = tf.Variable(tf.zeros([]))
        self.optimizer = tf.keras.optimizers.SGD(rate)

    @mf.model
    def step(self, x: Float32[B, D], y: Float32[B], whole_batch: int) -> Float32[()]:
        with tf.GradientTape() as tape:
            errors = tf.linalg.matvec(x, self.w) + self.b - y
            # The optimizer adds up the replicas' gradients, so each divides by the whole batch.
            loss = tf.reduce_sum(errors**2) / whole_batch
        variables = [self.w, self.b]
        self.optimizer.apply(tape.gradient(loss, variables), variables)
        return loss


def train(
    strategy: tf.distribute.Strategy, x: Float32, y: Float32, batch: int, epochs: int
) -> tuple[Regression, list[float]]:
    """Return the trained regression, and the loss of each step."""
    with strategy.scope():
        regression = Regression(x.shape[1])

    def step_everywhere(x: Float32, y: Float32) -> Float32[()]:
        shares = strategy.run(regression.step, args=(x, y, batch))
        return strategy.reduce("SUM", shares, axis=None)

    data = tf.data.Dataset.from_tensor_slices((x, y)).batch(batch).repeat(epochs)
    shared = strategy.experimental_distribute_dataset(data)
    step = tf.function(step_everywhere)
    return regression, [float(step(*share)) for share in shared]


def main() -> None:
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])

    x = np.random.default_rng(0).normal(size=(64, 3)).astype(np.float32)
    y = x @ np.array([1, -2, 3], np.float32) + 0.5
    regression, losses = train(strategy, x, y, batch=16, epochs=10)
    print(f"loss {losses[0]:.3f} -> {losses[-1]:.3f} on {strategy.num_replicas_in_sync} replicas")
    print(f"w = {regression.w.numpy().round(2)}, b = {regression.b.numpy():.2f}")


if __name__ == "__main__":
    main()
