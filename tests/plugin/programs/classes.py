"""Models as methods."""

import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B = mf.Dim("B")


class Scaler(tf.Module):
    def __init__(self) -> None:
        super().__init__(name="scaler")
        self.scale = tf.Variable(tf.ones([2]))

    @mf.model
    def __call__(self, x: Float32[B, 2]) -> Float32[B, 2]:
        return self.shifted(x) * self.scale

    def shifted(self, x: Float32[B, 2]) -> Float32[B, 2]:
        return x + ([1.0, 1.0] - [0.5, 0.5])

    @staticmethod
    @mf.model
    def twice(x: Float32[B, 2]) -> Float32[B, 2]:
        return 2 * x

    @classmethod
    @mf.model
    def thrice(cls, x: Float32[B, 2]) -> Float32[B, 2]:
        return 3 * x


class Doubler(Scaler):
    @mf.model
    def __call__(self, x: Float32[B, 2]) -> Float32[B, 2]:
        return self.twice(self.thrice(x))


class Head(tf.keras.Model):
    def __init__(self) -> None:
        super().__init__()
        self.dense = tf.keras.layers.Dense(3)

    @mf.model
    def call(self, x: Float32[B, 2]):
        return self.dense(x)


def callers() -> str:
    x = Scaler.thrice(Scaler.twice(tf.ones([5, 2])))
    Head()(Doubler()(Scaler().twice(x)))
    return Head().call.source


class Compiled(Head):
    @mf.model(jit=True)
    def call(self, x: Float32[B, 2]):
        return (1.0 - self.dense(0.5 * x))[:, 0]
