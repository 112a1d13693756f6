import sys

import numpy as np
import pytest

import mathflow as mf
from examples import gpt2
from mathflow.runtime.traces import Trace

LAYERS, HEADS, WIDTH, VOCABULARY, CONTEXT = 2, 2, 8, 23, 14


def random_weights():
    shapes = {"wte.weight": (VOCABULARY, WIDTH), "wpe.weight": (CONTEXT, WIDTH)}
    layers = {"ln_f": (WIDTH,)}
    for layer in range(LAYERS):
        layers |= {
            f"h.{layer}.ln_1": (WIDTH,),
            f"h.{layer}.attn.c_attn": (WIDTH, 3 * WIDTH),
            f"h.{layer}.attn.c_proj": (WIDTH, WIDTH),
            f"h.{layer}.ln_2": (WIDTH,),
            f"h.{layer}.mlp.c_fc": (WIDTH, 4 * WIDTH),
            f"h.{layer}.mlp.c_proj": (4 * WIDTH, WIDTH),
        }
    for name, shape in layers.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[-1:]}
    rng = np.random.default_rng(0)
    return {name: rng.normal(0, 0.7, shape).astype(np.float32) for name, shape in shapes.items()}


def reference_logits(weights, layers, heads, tokens):
    """The logits after each token, in NumPy: no cache, no batch, and one head at a time."""

    def affine(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        x = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return x * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def attend(q, k, v):
        scores = np.where(np.tri(len(q), dtype=bool), q @ k.T / q.shape[1] ** 0.5, -np.inf)
        odds = np.exp(scores - scores.max(1, keepdims=True))
        return odds / odds.sum(1, keepdims=True) @ v

    x = weights["wte.weight"][tokens] + weights["wpe.weight"][: len(tokens)]
    for name in (f"h.{layer}" for layer in range(layers)):
        parts = np.hsplit(affine(norm(x, f"{name}.ln_1"), f"{name}.attn.c_attn"), 3 * heads)
        mixed = np.hstack([attend(*parts[head::heads]) for head in range(heads)])
        x = x + affine(mixed, f"{name}.attn.c_proj")
        u = affine(norm(x, f"{name}.ln_2"), f"{name}.mlp.c_fc")
        u = u / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (u + 0.044715 * u**3)))
        x = x + affine(u, f"{name}.mlp.c_proj")
    return norm(x, "ln_f") @ weights["wte.weight"].T


@pytest.fixture(scope="module")
def tiny():
    return gpt2.GPT2(random_weights(), LAYERS, HEADS)


def test_cached_logits_equal_those_of_the_whole_sequence(tiny):
    tokens = np.random.default_rng(1).integers(VOCABULARY, size=(2, 9))
    expected = np.stack([reference_logits(random_weights(), LAYERS, HEADS, row) for row in tokens])
    cache = tiny.empty_cache(2)
    for start, end in [(0, 3), (3, 4), (4, 7), (7, 9)]:
        logits, cache = tiny(tokens[:, start:end], cache)
        np.testing.assert_allclose(logits, expected[:, end - 1], atol=1e-4)
        assert [past.shape for past in cache] == [(2, 2, end, WIDTH)] * LAYERS


def test_greedy_decoding_does_not_trace_for_each_length(tiny, monkeypatch):
    used, run = set(), Trace.__call__
    monkeypatch.setattr(Trace, "__call__", lambda *args: used.add(args[0]) or run(*args))
    continuation = list(tiny.greedy([5, 1, 7], 10))
    logits = reference_logits(random_weights(), LAYERS, HEADS, [5, 1, 7, *continuation])
    assert continuation == logits[2:-1].argmax(1).tolist()
    assert len(used) <= 2


def test_the_context_length_is_a_requirement(tiny):
    assert "list[Float32[2, B, P + T, D]]" in tiny.__call__.signature
    with pytest.raises(mf.ShapeError, match=r"requires P \+ T <= "):
        tiny([[0] * (CONTEXT + 1)], tiny.empty_cache(1))


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    with pytest.raises(SystemExit, match=r"huggingface_hub is missing.*\[gpt2\]"):
        gpt2.download()


@pytest.mark.download
def test_the_real_weights(monkeypatch, capsys):
    prompt = "A tensor has one size for each"
    weights, config, tokenizer = gpt2.download()
    sizes = config["n_layer"], config["n_head"]
    tokens = [int(token) for token in tokenizer.encode(prompt).ids]
    real = gpt2.GPT2(weights, *sizes)
    logits, _ = real([tokens], real.empty_cache(1))
    np.testing.assert_allclose(logits[0], reference_logits(weights, *sizes, tokens)[-1], atol=1e-2)

    added = []
    for _ in range(8):
        added.append(int(reference_logits(weights, *sizes, tokens + added)[-1].argmax()))
    monkeypatch.setattr(sys, "argv", ["gpt2.py", prompt, "--tokens", "8"])
    gpt2.main()
    assert capsys.readouterr().out == tokenizer.decode(added) + "\n"
