"""A Keras model under `fit`. Only its `call` is decorated, and all else is as in Keras."""

import numpy as np
import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32

B, T = mf.dims("B T")
VOCABULARY, WIDTH = 10, 16


class SequenceClassifier(tf.keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.embed = tf.keras.layers.Embedding(VOCABULARY, WIDTH)
        self.attend = tf.keras.layers.MultiHeadAttention(num_heads=2, key_dim=WIDTH // 2)
        self.norm = tf.keras.layers.LayerNormalization()
        self.dropout = tf.keras.layers.Dropout(0.1)
        self.head = tf.keras.layers.Dense(2)

    @mf.model
    def call(self, tokens: Int32[B, T], training: bool = False) -> Float32[B, 2]:
        x = self.embed(tokens)
        x = self.norm(x + self.attend(x, x))
        return self.head(self.dropout(tf.reduce_max(x, axis=1), training=training))


def fit(classifier: tf.keras.Model, epochs: int = 5) -> dict[str, list[float]]:
    """Teach it whether a sequence holds both a 3 and a 7, and return the history."""
    tokens = np.random.default_rng(0).integers(VOCABULARY, size=(1000, 12), dtype=np.int32)
    labels = np.any(tokens == 3, axis=1) & np.any(tokens == 7, axis=1)
    classifier.compile(
        optimizer=tf.keras.optimizers.Adam(0.01),
        loss=tf.keras.losses.SparseCategoricalCrossentropy(from_logits=True),
        metrics=["accuracy"],
    )
    run = classifier.fit(tokens, labels.astype(np.int32), epochs=epochs, validation_split=0.2)
    return dict(run.history)


if __name__ == "__main__":
    fit(SequenceClassifier())
