import numpy as np

from tests.ops.oracle import T, call, case, nearly, pick, shape


def keras(names):
    return [f"tf.keras.losses.{name}" for name in names.split()]


def predictions(draw, *odd_dtypes):
    dtype = nearly(draw, pick(draw, "float32", "float64", "float16"), "bool", *odd_dtypes)
    return T(dtype, *nearly(draw, shape(draw, 1, 3), []))


def labelled(draw, *odd_dtypes):
    guess = predictions(draw, *odd_dtypes)
    sizes = list(guess.shape)
    sizes = nearly(draw, nearly(draw, sizes), sizes[:-1], [*sizes, 1], [*sizes[:-1], 1])
    return T(nearly(draw, guess.dtype, "int32", "float64"), *sizes), guess


def class_ids(draw, *odd_dtypes):
    guess = predictions(draw, *odd_dtypes)
    rows = list(guess.shape[:-1])
    sizes = nearly(draw, nearly(draw, rows), [*rows, 1], guess.shape)
    return T(nearly(draw, "int32", "int64", "float32"), *sizes, data=np.zeros), guess


@case("tf.nn.softmax_cross_entropy_with_logits")
def softmax_cross_entropy(draw):
    labels, logits = labelled(draw, "int32")
    if logits.shape == labels.shape * 2 and len(labels.shape) == 1:
        # These run as one row of labels by chance. Under `...` the rule refuses them as class ids.
        labels = T(labels.dtype, 1, *labels.shape)
    return call(labels, logits, axis=nearly(draw, -1, 0, 1, -2))


@case("tf.nn.sparse_softmax_cross_entropy_with_logits")
def sparse_softmax_cross_entropy(draw):
    labels, logits = class_ids(draw, "int32")
    return call(nearly(draw, labels, [2], [0, -1]), logits)


@case("tf.nn.sigmoid_cross_entropy_with_logits", "tf.nn.log_poisson_loss")
def elementwise_loss(draw):
    return call(*labelled(draw, "int32", "complex64"))


@case("tf.nn.weighted_cross_entropy_with_logits")
def weighted_cross_entropy(draw):
    labels, logits = labelled(draw, "int32")
    weight = T(logits.dtype, *nearly(draw, list(logits.shape[-1:])))
    return call(labels, logits, pick(draw, 2.0, weight))


@case("tf.nn.l2_loss", "tf.nn.scale_regularization_loss")
def total(draw):
    return call(predictions(draw, "int32", "uint8", "complex64"))


@case("tf.nn.compute_average_loss")
def average(draw):
    weight, loss = labelled(draw, "int32")
    return call(loss, pick(draw, None, weight), pick(draw, None, 8))


@case(*keras("mse mae mape msle huber logcosh hinge squared_hinge categorical_hinge kld poisson"))
def broadcasting_loss(draw):
    return call(*labelled(draw, "int32", "int64", "uint8"))


@case(*keras("cosine_similarity binary_crossentropy binary_focal_crossentropy dice tversky"))
@case(*keras("categorical_crossentropy categorical_focal_crossentropy"))
def loss_along_an_axis(draw):
    return call(*labelled(draw, "int32"), axis=pick(draw, -1, 0, 1, -2))


@case(*keras("sparse_categorical_crossentropy sparse_categorical_focal_crossentropy"))
def sparse_keras_loss(draw):
    labels, guess = class_ids(draw)
    from_logits = guess.dtype != "bool" and pick(draw, False, True)
    return call(labels, guess, from_logits=from_logits, axis=nearly(draw, -1, 0, 1))


@case(*keras("ctc"))
def keras_ctc(draw):
    labels = T("int32", *nearly(draw, [2, 2], [3, 2], [2]))
    return call(labels, T(pick(draw, "float32", "float64", "float16"), *nearly(draw, [2, 5, 3])))


@case("tf.nn.nce_loss", "tf.nn.sampled_softmax_loss")
def sampled_loss(draw):
    batch, width, each = shape(draw, 3, 3, 2, 4)
    weights, biases = T("float32", 9, nearly(draw, width)), T("float32", *nearly(draw, [9], [9, 2]))
    labels = T(pick(draw, "int64", "int32"), *nearly(draw, [batch, each]))
    inputs = T(nearly(draw, "float32", "float64"), batch, width)
    return call(weights, biases, labels, inputs, nearly(draw, 3, 10), 9, num_true=each)


@case("tf.nn.compute_accidental_hits")
def accidental_hits(draw):
    classes = T(nearly(draw, "int64", "int32"), *nearly(draw, [3, 2]))
    return call(classes, T("int64", *nearly(draw, [4])), num_true=2)


@case("tf.nn.ctc_loss")
def ctc_loss(draw):
    time_major, form = pick(draw, True, False), pick(draw, "tensor", "sparse")
    sizes = [5, 2, 3] if nearly(draw, time_major, not time_major) else [2, 5, 3]
    logits = T(nearly(draw, "float32", "float64", "int32"), *sizes)
    labels, lengths = T("int32", 2, 1, form=form), T("int32", *nearly(draw, [2], [3]))
    return call(
        labels, logits, T("int32", 2), lengths, time_major, blank_index=nearly(draw, 0, None)
    )


def decoded(draw):
    inputs = T(nearly(draw, "float32", "float64", "float16"), *nearly(draw, [5, 2, 3]))
    return inputs, T(nearly(draw, "int32", "int64"), *nearly(draw, [2]))


@case("tf.nn.ctc_greedy_decoder")
def greedy_decoder(draw):
    return call(*decoded(draw))


@case("tf.nn.ctc_beam_search_decoder")
def beam_search_decoder(draw):
    return call(*decoded(draw), beam_width=nearly(draw, 4, 1), top_paths=pick(draw, 1, 2))


@case("tf.keras.losses.circle")
def circle(draw):
    return call(T("int32", nearly(draw, 4, 5)), T("float32", 4, 3))


@case("tf.keras.losses.categorical_generalized_cross_entropy")
def generalized_crossentropy(draw):
    return call(T("int32", *nearly(draw, [4])), T("float32", 4, 3), 0.5)
