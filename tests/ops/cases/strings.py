import numpy as np
import tensorflow as tf

from tests.ops.oracle import T, any_dtype, call, case, nearly, pick, shape


def text(draw, value="1234", sizes=None):
    sizes = shape(draw) if sizes is None else sizes
    return nearly(draw, T("string", *sizes, data=lambda s: np.full(s, value)), T("int32", *sizes))


@case(
    *(f"tf.strings.{name}" for name in ("lower", "upper", "strip", "length", "split")),
    *("tf.strings.bytes_split", "tf.io.encode_base64", "tf.io.decode_base64"),
)
def each_string(draw):
    return call(pick(draw, text(draw), "abcd", ["abcd", "efgh"]))


@case("tf.strings.unicode_split")
def characters(draw):
    return call(text(draw), "UTF-8")


@case("tf.strings.regex_full_match")
def match(draw):
    return call(text(draw), nearly(draw, "1.*", T("string"), T("string", 2), 3))


@case("tf.strings.regex_replace")
def substitute(draw):
    return call(*match(draw).args, nearly(draw, "x", T("string"), ["x", "y"]))


@case("tf.strings.to_hash_bucket", "tf.strings.to_hash_bucket_fast")
def bucket(draw):
    return call(text(draw), nearly(draw, 10, 0, 2.5))


@case("tf.strings.to_hash_bucket_strong")
def keyed_bucket(draw):
    return call(*bucket(draw).args, key=nearly(draw, [1, 2], [1]))


@case("tf.strings.as_string")
def as_string(draw):
    return call(T(any_dtype(draw, "float32"), *shape(draw)))


@case("tf.strings.to_number")
def to_number(draw):
    return call(text(draw), tf.as_dtype(any_dtype(draw, "float32", "int32")))


@case("tf.strings.format")
def formatted(draw):
    return call("got {}", T(any_dtype(draw, "float32"), *shape(draw)))


@case("tf.strings.join")
def join(draw):
    sizes = shape(draw)
    other = pick(draw, "x", text(draw, sizes=nearly(draw, sizes)), text(draw, sizes=[1]))
    return call([text(draw, sizes=sizes), other], separator=" ")


@case("tf.strings.reduce_join")
def reduce_join(draw):
    axis = pick(draw, None, 0, -1, [1, 0], [], 2, [0, 0])
    return call(text(draw), axis=axis, keepdims=pick(draw, False, True))


@case("tf.strings.substr")
def substring(draw):
    sizes = shape(draw)
    spans = pick(draw, [], sizes, sizes[1:], [2, *sizes], [5])
    start = T(nearly(draw, "int32", "int64", "float32"), *spans)
    return call(text(draw, sizes=sizes), start, pick(draw, T("int32", *spans), 2))


@case("tf.io.decode_raw")
def decode_raw(draw):
    dtype = tf.as_dtype(any_dtype(draw, "uint8", "float32"))
    return call(text(draw, "x" * 16), dtype, fixed_length=pick(draw, None, 8, 6, 0))


@case("tf.io.decode_csv")
def decode_csv(draw):
    defaults = 0.0, [0], "", [""], tf.int64, T("float64", 0), [], [0, 0], False
    columns = [pick(draw, *defaults) for _ in range(2)]
    return call(text(draw, "1,2"), columns, select_cols=nearly(draw, None, [0, 1], [0]))
