"""Train a classifier on the handwritten digits that ship with scikit-learn."""

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import mathflow as mf
from mathflow import Float32, Int64

B = mf.Dim("B")


class Classifier(tf.Module):
    def __init__(self, hidden: int = 64) -> None:
        super().__init__()
        self.w1 = tf.Variable(tf.random.normal([8 * 8, hidden], stddev=0.1))
        self.b1 = tf.Variable(tf.zeros([hidden]))
        self.w2 = tf.Variable(tf.random.normal([hidden, 10], stddev=0.1))
        self.b2 = tf.Variable(tf.zeros([10]))
        self.optimizer = tf.keras.optimizers.SGD(0.3)

    @mf.model
    def logits(self, images: Float32[B, 8, 8]) -> Float32[B, 10]:
        pixels = tf.reshape(images, [-1, 8 * 8]) / 16
        return tf.nn.relu(pixels @ self.w1 + self.b1) @ self.w2 + self.b2

    @mf.model
    def step(self, images: Float32[B, 8, 8], labels: Int64[B]) -> Float32[()]:
        variables = [self.w1, self.b1, self.w2, self.b2]
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, self.logits(images))
            loss = tf.reduce_mean(losses)
        self.optimizer.apply(tape.gradient(loss, variables), variables)
        return loss

    @mf.model
    def accuracy(self, images: Float32[B, 8, 8], labels: Int64[B]) -> Float32[()]:
        correct = tf.argmax(self.logits(images), axis=1) == labels
        return tf.reduce_mean(tf.cast(correct, tf.float32))


def train(images: Float32[B, 8, 8], labels: Int64[B], epochs: int = 30) -> Classifier:
    tf.random.set_seed(0)
    classifier = Classifier()
    for _ in range(epochs):
        for start in range(0, len(images), 64):
            classifier.step(images[start : start + 64], labels[start : start + 64])
    return classifier


def main() -> None:
    pixels, labels = map(np.asarray, load_digits(return_X_y=True))
    images = pixels.reshape(-1, 8, 8)
    train_x, test_x, train_y, test_y = train_test_split(images, labels, random_state=0)
    classifier = train(train_x, train_y)
    print(f"held-out accuracy: {classifier.accuracy(test_x, test_y):.1%}")


if __name__ == "__main__":
    main()
