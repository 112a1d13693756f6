"""The examples with Keras layers and recurrences, against Keras and plain TensorFlow."""

import numpy as np
import pytest
import tensorflow as tf

import mathflow as mf
from examples import keras_fit, lstm, resnet, unet


def test_the_lstm_has_the_values_and_gradients_of_keras():
    tf.keras.utils.set_random_seed(0)
    layer = tf.keras.layers.LSTM(4, return_sequences=True)
    for shape in [(2, 5, 3), (3, 7, 3)]:
        inputs = tf.random.normal(shape)
        with tf.GradientTape(persistent=True) as tape:
            expected = layer(inputs)
            kernel, recurrent, bias = (weight.value for weight in layer.weights)
            ours = lstm.lstm(inputs, tf.concat([kernel, recurrent], axis=0), bias)
        np.testing.assert_allclose(ours, expected, atol=1e-5)
        gradients = [tape.gradient(y, [kernel, recurrent, bias]) for y in (ours, expected)]
        for a, b in zip(*gradients, strict=True):
            np.testing.assert_allclose(a, b, atol=1e-4)


def test_the_unet_equals_its_layers_wired_by_hand():
    tf.keras.utils.set_random_seed(0)
    net = unet.UNet()
    images = tf.random.normal([2, 8, 12, 3])
    ours = net(images)
    large = net.encoders[0](images)
    small = net.encoders[1](net.pool(large))
    x = net.decoders[0](tf.concat([net.enlargers[0](net.bottom(net.pool(small))), small], 3))
    x = net.decoders[1](tf.concat([net.enlargers[1](x), large], 3))
    np.testing.assert_allclose(ours, net.head(x), atol=1e-6)

    with pytest.raises(mf.ShapeError) as raised:
        net(tf.zeros([1, 8, 10, 3]))
    assert "requires W % 4 == 0, but W is 10" in raised.value.diagnostics[0].message


def plain_resnet(net, images, training=True):
    x = net.stem(images)
    for block in net.blocks:
        y = tf.nn.relu(block.norm1(block.conv1(x), training=training))
        x = tf.nn.relu(x + block.norm2(block.conv2(y), training=training))
    return net.head(tf.reduce_mean(x, [1, 2]))


def test_a_resumed_resnet_equals_one_trained_eagerly_without_a_break(tmp_path, capsys):
    rng = np.random.default_rng(0)
    images, labels = rng.random((8, 8, 8, 1), np.float32), rng.integers(10, size=8)
    batches = tf.data.Dataset.from_tensor_slices((images, labels)).batch(4)

    def trainer(seed):
        tf.keras.utils.set_random_seed(seed)
        made = resnet.Trainer(channels=3, depth=1)
        made.network(images)
        return made

    plain = trainer(0)
    expected, optimizer = plain.network, plain.optimizer
    for x, y in batches.repeat(2):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(y, plain_resnet(expected, x))
            loss = tf.reduce_mean(losses)
        variables = expected.trainable_variables
        optimizer.apply(tape.gradient(loss, variables), variables)

    trainer(0).train(batches, 1, str(tmp_path))
    assert "epoch 1/1: 100%" in capsys.readouterr().err
    resumed = trainer(1)
    resumed.train(batches, 2, str(tmp_path))
    bars = capsys.readouterr().err
    assert "epoch 2/2: 100%" in bars and "epoch 1/2" not in bars
    for ours, theirs in zip(resumed.network.get_weights(), expected.get_weights(), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    inferred = plain_resnet(expected, images, training=False)
    np.testing.assert_allclose(resumed.network(images), inferred, atol=1e-4)


def test_the_keras_model_learns_under_fit():
    tf.keras.utils.set_random_seed(0)
    net = keras_fit.SequenceClassifier()
    assert keras_fit.fit(net, epochs=3)["val_accuracy"][-1] >= 0.95

    tokens = np.array([[3, 1, 7, 2] * 3, [3, 1, 4, 2] * 3], np.int32)
    x = net.embed(tokens)
    expected = net.head(tf.reduce_max(net.norm(x + net.attend(x, x)), axis=1))
    np.testing.assert_allclose(net.predict(tokens, verbose=0), expected, atol=1e-4)
    assert np.argmax(expected, axis=1).tolist() == [1, 0]
