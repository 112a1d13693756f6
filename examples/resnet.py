"""A residual network on scikit-learn's digits. Run it again and it resumes from its checkpoint.

python examples/resnet.py /tmp/resnet --epochs 5
"""

import argparse

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from tqdm import tqdm

import mathflow as mf
from mathflow import Float32, Int64

B, H, W, C = mf.dims("B H W C")


class Residual(tf.keras.layers.Layer):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.conv1 = tf.keras.layers.Conv2D(channels, 3, padding="same", use_bias=False)
        self.norm1 = tf.keras.layers.BatchNormalization(momentum=0.9)
        self.conv2 = tf.keras.layers.Conv2D(channels, 3, padding="same", use_bias=False)
        self.norm2 = tf.keras.layers.BatchNormalization(momentum=0.9)

    @mf.model
    def call(self, x: Float32[B, H, W, C], training: bool = False) -> Float32[B, H, W, C]:
        y = tf.nn.relu(self.norm1(self.conv1(x), training=training))
        return tf.nn.relu(x + self.norm2(self.conv2(y), training=training))


class ResNet(tf.keras.Model):
    def __init__(self, channels: int, depth: int) -> None:
        super().__init__()
        self.stem = tf.keras.layers.Conv2D(channels, 3, padding="same", activation="relu")
        self.blocks = [Residual(channels) for _ in range(depth)]
        self.head = tf.keras.layers.Dense(10)

    @mf.model
    def call(self, images: Float32[B, H, W, 1], training: bool = False) -> Float32[B, 10]:
        x = self.stem(images)
        for block in self.blocks:
            x = block(x, training=training)
        return self.head(tf.reduce_mean(x, axis=[1, 2]))


class Trainer:
    def __init__(self, channels: int = 16, depth: int = 2) -> None:
        self.network = ResNet(channels, depth)
        rate = tf.keras.optimizers.schedules.ExponentialDecay(0.01, decay_steps=50, decay_rate=0.5)
        self.optimizer = tf.keras.optimizers.Adam(rate)
        self.epoch = tf.Variable(tf.constant(0))

    @mf.model
    def step(self, images: Float32[B, H, W, 1], labels: Int64[B]) -> Float32[()]:
        with tf.GradientTape() as tape:
            logits = self.network(images, training=True)
            loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(labels, logits))
        variables = self.network.trainable_variables
        self.optimizer.apply(tape.gradient(loss, variables), variables)
        return loss

    def train(self, batches: tf.data.Dataset, epochs: int, folder: str) -> None:
        """Train until `epochs` are done in all, counting those of the checkpoint in `folder`."""
        self.network(tf.zeros([1, 8, 8, 1]))
        self.optimizer.build(self.network.trainable_variables)
        # Given a Keras 3 model itself, a checkpoint leaves out the layers that it keeps in a list.
        weights = list(self.network.weights)
        state = tf.train.Checkpoint(weights=weights, optimizer=self.optimizer, epoch=self.epoch)
        manager = tf.train.CheckpointManager(state, folder, max_to_keep=1)
        manager.restore_or_initialize()

        while (done := int(self.epoch)) < epochs:
            progress = tqdm(batches, desc=f"epoch {done + 1}/{epochs}")
            for images, labels in progress:
                progress.set_postfix(loss=float(self.step(images, labels)), refresh=False)
            self.epoch.assign_add(1)
            manager.save()


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a residual network on digits.")
    parser.add_argument("folder", help="where the checkpoint is kept")
    parser.add_argument("--epochs", type=int, default=5)
    arguments = parser.parse_args()

    pixels, labels = map(np.asarray, load_digits(return_X_y=True))
    images = pixels.reshape(-1, 8, 8, 1).astype(np.float32) / 16
    batches = tf.data.Dataset.from_tensor_slices((images[300:], labels[300:])).batch(32)
    trainer = Trainer()
    trainer.train(batches, arguments.epochs, arguments.folder)
    guesses = np.argmax(trainer.network(images[:300]), axis=1)
    print(f"held-out accuracy: {np.mean(guesses == labels[:300]):.1%}")


if __name__ == "__main__":
    main()
