"""Reshapes that scramble their elements, correct ones like them, and sizes as data."""

from tests.checking import check


def test_a_reshape_that_moves_an_axis(tmp_path):
    check(
        tmp_path,
        """
        @mf.model
        def wrong(x: Float32[B, T, D], h: Annotated[int, H], images: Float32[B, 3, 32, 32]):
            b, t, d = x.shape
            tf.reshape(x, [t, b, d])  # warning[tensor-suspicious] moves the axis B
            tf.reshape(x, [b, h, t, d // h])  # warning[tensor-suspicious] moves the axis T
            tf.reshape(x, [b * 4, t, -1])  # warning[tensor-suspicious] moves the axis T
            heads = tf.transpose(tf.reshape(x, [b, t, 4, -1]), [0, 2, 1, 3])
            tf.reshape(heads, [b, t, d])  # warning[tensor-suspicious] `tf.transpose`
            tf.reshape(images, [-1, 32, 32, 3])  # warning[tensor-suspicious] moves the axis 3
        """,
    )


def test_splitting_and_merging_axes_moves_none(tmp_path):
    check(
        tmp_path,
        """
        @mf.model
        def right(x: Float32[B, T, D], many: Float32[..., T, 6], some: Float32[None, T, 1]):
            b, t, d = x.shape
            heads = tf.transpose(tf.reshape(x, [b, t, 4, d // 4]), [0, 2, 1, 3])
            flat = tf.reshape(heads, [b * 4, t, -1])
            tf.reshape(flat, [b, 4, t, d // 4]), tf.reshape(x, [-1, d]), tf.reshape(x, [b, 1, t, d])
            tf.reshape(many, [-1, t, 2, 3]), tf.reshape(some, [1, -1, t])
            tf.reshape(tf.tile(x, [1, t, 1]), [b * t, t, d])
            tf.reshape(x[0], [d, t])
            tf.reshape(x, [b // 2, 2, t, d]), tf.reshape(x[:1], [t, 1, d])
        """,
    )


def test_relative_attention_skews_on_purpose(tmp_path):
    check(
        tmp_path,
        """
        @mf.model
        def shift(x: Float32[B, T, K], fixed: Float32[B, T, 8]):
            b, t, k = x.shape
            padded = tf.reshape(tf.pad(x, [[0, 0], [0, 0], [1, 0]]), [b, k + 1, t])
            joined = tf.reshape(tf.concat([fixed[..., :1], fixed], -1), [b, 9, t])
            return tf.reshape(padded[:, 1:], [b, t, k]), tf.reshape(joined[:, 1:], [b, t, 8])
        """,
    )


def test_tokens_joined_with_a_literal_keep_their_length(tmp_path):
    check(
        tmp_path,
        """
        @mf.model
        def shift(tokens: Int32[T], x: Float32[..., D]):
            inputs = tf.concat([[0], tokens], 0)[:-1]  # type Int32[T]
            targets = tf.concat([tokens, [1, 1]], 0)[1:]  # type Int32[T + 1]
            return tf.zeros(tf.concat([tf.shape(x), [2]], 0)[:-1])  # type Float32[..., D]
        """,
    )
