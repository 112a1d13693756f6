"""An LSTM written out by hand, with a loop over time that becomes a `tf.while_loop`."""

from typing import NamedTuple

import tensorflow as tf

import mathflow as mf
from mathflow import Float32

B, T, D, H = mf.dims("B T D H")


class State(NamedTuple):
    hidden: Float32[B, H]
    memory: Float32[B, H]


@mf.model
def cell(
    x: Float32[B, D], state: State, kernel: Float32[D + H, 4 * H], bias: Float32[4 * H]
) -> State:
    gates = tf.concat([x, state.hidden], axis=1) @ kernel + bias
    write, keep, candidate, read = tf.split(gates, 4, axis=1)
    memory = tf.sigmoid(keep) * state.memory + tf.sigmoid(write) * tf.tanh(candidate)
    return State(tf.sigmoid(read) * tf.tanh(memory), memory)


@mf.model
def lstm(
    inputs: Float32[B, T, D], kernel: Float32[D + H, 4 * H], bias: Float32[4 * H]
) -> Float32[B, T, H]:
    batch, steps, _ = inputs.shape
    zeros = tf.zeros([batch, bias.shape[0] // 4])
    state = State(zeros, zeros)
    outputs = tf.TensorArray(tf.float32, size=steps)
    for t in tf.range(steps):
        state = cell(inputs[:, t], state, kernel, bias)
        outputs = outputs.write(t, state.hidden)
    return tf.transpose(outputs.stack(), [1, 0, 2])


def main() -> None:
    """Learn to repeat a sequence of signs two steps late."""
    tf.random.set_seed(0)
    kernel = tf.Variable(tf.random.normal([1 + 8, 4 * 8], stddev=0.3))
    bias = tf.Variable(tf.zeros([4 * 8]))
    optimizer = tf.keras.optimizers.Adam(0.05)
    for step in range(101):
        signs = tf.sign(tf.random.normal([32, 10, 1]))
        with tf.GradientTape() as tape:
            echo = lstm(signs, kernel, bias)[:, 2:, :1]
            loss = tf.reduce_mean(tf.square(echo - signs[:, :-2]))
        optimizer.apply(tape.gradient(loss, [kernel, bias]), [kernel, bias])
        if step % 25 == 0:
            print(f"step {step}: loss {loss:.3f}")


if __name__ == "__main__":
    main()
