"""Attention layers."""

from mathflow.ops.common.axes import NEW_AXIS
from mathflow.ops.keras_dtypes import common, float_for
from mathflow.ops.layers import settings
from mathflow.ops.layers.call import LayerCall
from mathflow.ops.layers.layer import layer_rule
from mathflow.ops.layers.settings import count, flag, integers, one_of, optional
from mathflow.ops.values import Lost, Result
from mathflow.shapes.size import Size
from mathflow.shapes.tensor import Shape, Tensor

_OPTIONS = "training=None return_attention_scores=False use_causal_mask=False"
_PROJECTIONS = ("query_dense", "key_dense", "value_dense", "output_dense")


@layer_rule(
    "Attention",
    call=f"inputs mask=None {_OPTIONS}",
    weights="scale",
    use_scale=flag,
    score_mode=one_of("dot", "concat"),
)
@layer_rule(
    "AdditiveAttention", call=f"inputs mask=None {_OPTIONS}", weights="scale", use_scale=flag
)
def attention(c: LayerCall) -> Result:
    tensors = c.inputs()
    if len(tensors) not in (2, 3) or isinstance(c["inputs"], tuple):
        c.fail("it takes the list `[query, value]` or `[query, value, key]`")
    query, value, key = (*tensors, tensors[1])[:3]
    query_batch, (queries, width) = c.last(query, 2, "the query")
    key_batch, (keys, key_width) = c.last(key, 2, "the key")
    value_batch, (values, value_width) = c.last(value, 2, "the value")
    c.equal(width, key_width, "the query's and the key's widths")
    c.equal(keys, values, "the numbers of keys and values")
    additive = c.layer.title == "AdditiveAttention"
    if additive:
        c.fit("scale", 0, width, "features")
    c.weight("scale", *[width] * additive, when="use_scale")
    batch = c.broadcast(query_batch, key_batch, before=2)
    if not batch and c.flag("use_causal_mask"):
        # The causal mask brings a batch axis of its own.
        batch = (NEW_AXIS,)
    dtype = float_for(common(*(x.dtype for x in tensors)))
    output = Tensor.of(dtype, [*c.broadcast(batch, value_batch, before=2), queries, value_width])
    return _with_scores(c, output, (*batch, queries, keys))


def _with_scores(c: LayerCall, output: Tensor, scores: Shape) -> Result:
    return (output, output.with_shape(scores)) if c.flag("return_attention_scores") else output


@layer_rule(
    "MultiHeadAttention",
    call="query value key=None query_mask=None value_mask=None key_mask=None attention_mask=None"
    " return_attention_scores=False training=None use_causal_mask=False",
    weights=" ".join(f"{dense}.kernel {dense}.bias" for dense in _PROJECTIONS),
    fixed={"rank": "query_dense.input_spec.ndim"},
    num_heads=count,
    key_dim=count,
    value_dim=lambda c, name: count(c, name if c.given(name) else "key_dim"),
    output_shape=optional(settings.shape),
    attention_axes=optional(integers),
    use_bias=flag,
)
def multi_head_attention(c: LayerCall) -> Result:
    query, value = c.input("query"), c.input("value")
    key = c.input("key") if c.given("key") else value
    c.fix_rank(query)
    heads, key_width, value_width = map(c.setting, ("num_heads", "key_dim", "value_dim"))
    queries, width = _project(c, "query", query, heads, key_width)
    keys, _ = _project(c, "key", key, heads, key_width)
    values, _ = _project(c, "value", value, heads, value_width)
    features = c.setting("output_shape") or (width,)
    c.weight("output_dense.kernel", heads, value_width, *features)
    c.weight("output_dense.bias", *features, when="use_bias")
    output = Tensor.of(c.promoted(query, key, value), [*queries, *features])
    if "rank" not in c.config:
        if c.flag("return_attention_scores"):
            raise Lost(f"{c.name} needs to know the rank of the query to give its scores")
        return output
    rank = c.config["rank"] - 1
    sources = c.same_shape(keys, values, "before their last axes, the key's and the value's shapes")
    if len(c.ranked(sources if key.rank or value.rank else queries)) != rank:
        c.fail("the query and the value differ in rank")
    sides = (c.exactly(shape, rank, "each input") for shape in (queries, sources))
    return _with_scores(c, output, _scores(c, heads, *sides))


def _project(c: LayerCall, name: str, x: Tensor, heads: Size, depth: Size) -> tuple[Shape, Size]:
    c.last(x, 2, f"the {name}")
    positions, (width,) = c.last(x, 1)
    c.fit(f"{name}_dense.kernel", 0, width, f"{name} features")
    c.weight(f"{name}_dense.kernel", width, heads, depth)
    c.weight(f"{name}_dense.bias", heads, depth, when="use_bias")
    return positions, width


def _scores(c: LayerCall, heads: Size, queries: tuple[Size, ...], keys: tuple[Size, ...]) -> Shape:
    """Return `[*batch, heads, *attending, *attended]`, once the masks are seen to fit it."""
    rank = len(queries)
    given = c.setting("attention_axes")
    axes = (
        tuple(range(1, rank)) if given is None else tuple(a + (rank + 1) * (a < 0) for a in given)
    )
    if not set(axes) <= set(range(rank)):
        raise Lost(f"{c.name} has no rule for attending over its features")
    c.config["attention_axes"] = axes
    batch = [c.equal(queries[a], keys[a], "batch sizes") for a in range(rank) if a not in axes]
    scores = (*batch, heads, *(queries[a] for a in axes), *(keys[a] for a in axes))
    if isinstance(mask := c["attention_mask"], Tensor) and mask.rank is not None:
        at = mask.rank - 2 * len(axes)
        fix = "the mask is [batch, queries, keys]; index a padding mask with `[:, None, :]`"
        units = [NEW_AXIS] * (len(scores) - mask.rank) if at > 0 else []
        c.stretch((*mask.shape[:at], *units, *mask.shape[at:]), scores, "`attention_mask`", fix)
    for name, positions in [("query_mask", queries), ("key_mask", keys), ("value_mask", keys)]:
        c.check_mask(name, positions)
    return scores
