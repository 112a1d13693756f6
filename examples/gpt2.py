"""GPT-2 with a key-value cache whose growing length is in the types.

python examples/gpt2.py "The shape of a matrix is" --tokens 16
"""

import argparse
import json
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

import mathflow as mf
from mathflow import Float32, Int32

REPOSITORY = "distilbert/distilgpt2"

# The batch, the new tokens and the past ones; the width, the vocabulary and the longest context.
B, T, P, D, V, C = mf.dims("B T P D V C")


class LayerNorm(tf.Module):
    scale: Float32[D]
    shift: Float32[D]

    def __init__(self, weights: Mapping[str, Any], name: str) -> None:
        super().__init__()
        self.scale = tf.Variable(weights[f"{name}.weight"])
        self.shift = tf.Variable(weights[f"{name}.bias"])

    @mf.model
    def __call__(self, x: Float32[B, T, D]) -> Float32[B, T, D]:
        mean, variance = tf.nn.moments(x, axes=[-1], keepdims=True)
        return (x - mean) * tf.math.rsqrt(variance + 1e-5) * self.scale + self.shift


class Attention(tf.Module):
    w_qkv: Float32[D, 3 * D]
    b_qkv: Float32[3 * D]
    w_out: Float32[D, D]
    b_out: Float32[D]

    def __init__(self, weights: Mapping[str, Any], name: str, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.w_qkv = tf.Variable(weights[f"{name}.c_attn.weight"])
        self.b_qkv = tf.Variable(weights[f"{name}.c_attn.bias"])
        self.w_out = tf.Variable(weights[f"{name}.c_proj.weight"])
        self.b_out = tf.Variable(weights[f"{name}.c_proj.bias"])

    def split_heads(self, x: Float32) -> Float32:
        batch, length, width = x.shape
        x = tf.reshape(x, [batch, length, self.heads, width // self.heads])
        return tf.transpose(x, [0, 2, 1, 3])

    @mf.model
    def __call__(
        self, x: Float32[B, T, D], past: Float32[2, B, P, D]
    ) -> tuple[Float32[B, T, D], Float32[2, B, P + T, D]]:
        query, key, value = tf.split(x @ self.w_qkv + self.b_qkv, 3, axis=-1)
        present = tf.concat([past, tf.stack([key, value])], axis=2)
        q, k, v = [self.split_heads(part) for part in (query, present[0], present[1])]

        scores = tf.matmul(q, k, transpose_b=True) * q.shape[-1] ** -0.5
        positions = tf.range(present.shape[2])
        visible = positions[past.shape[2] :, None] >= positions
        mixed = tf.nn.softmax(tf.where(visible, scores, -1e9)) @ v

        merged = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), tf.shape(x))
        return merged @ self.w_out + self.b_out, present


class Block(tf.Module):
    w_up: Float32[D, 4 * D]
    b_up: Float32[4 * D]
    w_down: Float32[4 * D, D]
    b_down: Float32[D]

    def __init__(self, weights: Mapping[str, Any], name: str, heads: int) -> None:
        super().__init__()
        self.norm1 = LayerNorm(weights, f"{name}.ln_1")
        self.attention = Attention(weights, f"{name}.attn", heads)
        self.norm2 = LayerNorm(weights, f"{name}.ln_2")
        self.w_up = tf.Variable(weights[f"{name}.mlp.c_fc.weight"])
        self.b_up = tf.Variable(weights[f"{name}.mlp.c_fc.bias"])
        self.w_down = tf.Variable(weights[f"{name}.mlp.c_proj.weight"])
        self.b_down = tf.Variable(weights[f"{name}.mlp.c_proj.bias"])

    @mf.model
    def __call__(
        self, x: Float32[B, T, D], past: Float32[2, B, P, D]
    ) -> tuple[Float32[B, T, D], Float32[2, B, P + T, D]]:
        attended, present = self.attention(self.norm1(x), past)
        x = x + attended
        hidden = tf.nn.gelu(self.norm2(x) @ self.w_up + self.b_up, approximate=True)
        return x + hidden @ self.w_down + self.b_down, present


class GPT2(tf.Module):
    words: Float32[V, D]
    places: Float32[C, D]

    def __init__(self, weights: Mapping[str, Any], layers: int, heads: int) -> None:
        super().__init__()
        self.words = tf.Variable(weights["wte.weight"])
        self.places = tf.Variable(weights["wpe.weight"])
        self.blocks = [Block(weights, f"h.{layer}", heads) for layer in range(layers)]
        self.norm = LayerNorm(weights, "ln_f")

    @mf.model
    def __call__(
        self, tokens: Int32[B, T], cache: list[Float32[2, B, P, D]]
    ) -> tuple[Float32[B, V], list[Float32[2, B, P + T, D]]]:
        """Return the logits of the next token, and each block's keys and values so far."""
        start = cache[0].shape[2]
        x = tf.gather(self.words, tokens) + self.places[start : start + tokens.shape[1]]
        grown = []
        for block, past in zip(self.blocks, cache, strict=True):
            x, present = block(x, past)
            grown.append(present)
        return tf.matmul(self.norm(x)[:, -1], self.words, transpose_b=True), grown

    def empty_cache(self, batch: int) -> list[Float32]:
        return [tf.zeros([2, batch, 0, self.words.shape[1]]) for _ in self.blocks]

    def greedy(self, prompt: list[int], count: int) -> Iterator[int]:
        tokens, cache = prompt, self.empty_cache(1)
        for _ in range(count):
            logits, cache = self([tokens], cache)
            tokens = [int(tf.argmax(logits[0]))]
            yield tokens[0]


def download() -> tuple[dict[str, Any], dict[str, Any], Any]:
    """Return the published weights, configuration and tokenizer."""
    try:
        from huggingface_hub import hf_hub_download
        from safetensors.numpy import load_file
        from tokenizers import Tokenizer
    except ImportError as error:
        sys.exit(f"{error.name} is missing: in mathflow's folder, run pip install '.[gpt2]'")
    stored = load_file(hf_hub_download(REPOSITORY, "model.safetensors"))
    weights = {name.removeprefix("transformer."): array for name, array in stored.items()}
    config = json.loads(Path(hf_hub_download(REPOSITORY, "config.json")).read_text())
    tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json")).compile()
    return weights, config, tokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description="Print distilgpt2's greedy continuation.")
    parser.add_argument("prompt")
    parser.add_argument("--tokens", type=int, default=16, help="how many tokens to add")
    arguments = parser.parse_args()
    if not arguments.prompt or arguments.tokens < 0:
        parser.error("give a prompt that is not empty, and a count that is not negative")

    weights, config, tokenizer = download()
    prompt = [int(token) for token in tokenizer.encode(arguments.prompt).ids]
    if len(prompt) + arguments.tokens > config["n_positions"]:
        parser.error(f"the prompt and its continuation must fit in {config['n_positions']} tokens")
    gpt2 = GPT2(weights, config["n_layer"], config["n_head"])
    print(tokenizer.decode(list(gpt2.greedy(prompt, arguments.tokens))))


if __name__ == "__main__":
    main()
