"""Random programs whose models are methods that call one another. Some have mistakes."""

import random

from tests.checking import HEADER

# Each keeps the type of `x`, which is `[B, T, D]`, if the sizes are right.
STEPS = [
    "x = x @ self.w",
    "x = x @ self.w + self.b",
    "x = x * self.b",
    "x = tf.tanh(x)",
    "x = x - tf.reduce_mean(x, axis=-1, keepdims=True)",
    "x = tf.reshape(tf.reshape(x, [x.shape[0], x.shape[1], self.k, -1]), tf.shape(x))",
    "x = tf.concat(tf.split(x, 2, axis=-1), axis=-1)",
    "x = x + x[:, :1]",
    "x = x + x[:, 2, None]",
    "x = x + self.table[: x.shape[1]]",
    "x = self.helper(x)",
    "x = x * 2.0 if self.scaled else x",
    "x = x @ self.w if flag else x",
]
ODD_STEPS = [
    "x = x @ tf.ones([WIDTH, WIDTH])",
    "x = x + tf.ones([SIZES[0]])",
    "x = x + tf.ones([Settings.width])",
    "x = x + other.b",
    "x = x @ x",
    "x = x + tf.reduce_sum(x, axis=1)",
    "x = x + tf.cast(x, tf.float64)",
    "x = x + tf.range(x.shape[2])",
    "x = x + tf.keras.ops.ones([1])",
    "x = x + x[:, self.k, None]",
    "x = tf.ensure_shape(x, [None, None, 4])",
    "x = unknown(x)",
    "x = x + tf.reduce_sum(x, axis=self.k, keepdims=True)",
    "x = x + tf.add_n([tf.reduce_sum(v) for v in self.trainable_variables])",
    "assert x.shape[1] == self.k",
    "if self.k > 2:\n            raise ValueError",
    "self.seen.append(x)",
    "self.k = 3",
    "for _ in range(self.k):\n            x = x @ self.w",
]
INNER_STEPS = [
    "x = self.first(x, flag)",
    "x = x + self.second(x, False)",
    "x = self.second(self.first(x, True), flag)",
    "for layer in self.layers:\n            x = layer(x, flag)",
    "if flag:\n            x = self.first(x, flag)",
    "x = tf.transpose(self.first(tf.transpose(x, [1, 0, 2]), flag), [1, 0, 2])",
]
ODD_INNER_STEPS = [
    "x = self.first(tf.concat([x, x], -1), flag)[..., : x.shape[2]]",
    "x = x + self.first(x[:, :1], flag)",
    "x = self.first(tf.transpose(x, [0, 2, 1]), flag)",
]
SIGNATURES = [
    "(self, x: Float32[B, T, D], flag: bool) -> Float32[B, T, D]",
    "(self, x: Float32[B, T, D], flag: bool)",
    "(self, x: Float[B, T, D], flag: bool) -> Float[B, T, D]",
    "(self, x: Float32[B, None, None], flag: bool)",
    "(self, x: Float32[..., T, D], flag: bool) -> Float32[..., T, D]",
    "(self, x: Float32[B, T, 4], flag: bool) -> Float32[B, T, 4]",
]
CHANGES = [
    "WIDTH = 6",
    "SIZES[0] = 6",
    "Settings.width = 6",
    "other.b = tf.ones([5])",
    "net.k = 3",
    "net.w = tf.Variable(tf.ones([5, 5]))",
    "net.scaled = False",
    "tf.keras.backend.set_floatx('float64')",
    "tf.experimental.numpy.experimental_enable_numpy_behavior()",
]


class Draw(random.Random):
    def mostly(self, usual, *others):
        return usual if self.random() < 0.93 else self.choice(others)

    def steps(self, usual, odd, most):
        count = self.randint(1, most)
        return [self.choice(self.mostly(usual, odd)) for _ in range(count)]

    def cls(self, name, inner):
        fields = self.choice(["w: Float32[D, D]\n    b: Float32[D]", "w: Float32[D, D]", "pass"])
        made = self.choice(["tf.ones({})", "tf.ones({})", "load({})"])
        weights = {"w": "[width, width]", "b": "[width]", "table": "[8, width]"}
        if "b:" not in fields:
            made = "tf.ones({})"
        init = [f"self.{k} = tf.Variable({made.format(shape)})" for k, shape in weights.items()]
        init += ["self.k, self.scaled, self.seen = k, True, []"]
        body = self.steps(STEPS, ODD_STEPS, 3)
        if inner:
            first, second, each = (self.choice(inner) for _ in range(3))
            init += [
                f"self.first = {first}({self.mostly('width', '2 * width', '4')}, k)",
                f"self.second = {self.mostly(f'{second}(width, k)', 'self.first')}",
                f"self.layers = [{each}(width, k) for _ in range({self.choice(['2', 'k'])})]",
            ]
            body += self.steps(INNER_STEPS, ODD_INNER_STEPS, 2)
            self.shuffle(body)
        parameters = self.choice(["width: int, k: int", "width, k", "width: Annotated[int, D], k"])
        result = self.mostly("x", "x[:, 1:]", "tf.reduce_sum(x, axis=1)")
        return "\n".join(
            [
                f"class {name}(tf.Module):\n    {fields}",
                "\n        ".join([f"    def __init__(self, {parameters}):", *init]),
                "    def helper(self, x):\n        return x @ tf.transpose(self.w)",
                f"    @mf.model\n    def __call__{self.mostly(*SIGNATURES)}:",
                *(f"        {step}" for step in (*body, f"return {result}")),
            ]
        )

    def use(self, classes):
        width, k = self.mostly("4", "6", "5", "n"), self.mostly("2", "3", "0", "n")
        lines = [f"net = {self.choice(classes[-2:])}({width}, {k})"]
        for _ in range(self.randint(1, 3)):
            shape = ["3", self.mostly("5", "1", "9", "n"), self.mostly(width, "4", "1", "n")]
            dtype = self.mostly("tf.float32", "tf.float64")
            call = f"y = net(tf.ones([{', '.join(shape)}], {dtype}), {self.choice([True, False])})"
            lines += [self.mostly("pass", *CHANGES), self.mostly(call, f"for _ in 'abc': {call}")]
            lines += [
                self.mostly("y = net(y, True)", "y + tf.ones([3, 5, 7])", "y @ tf.ones([6, 1])")
            ]
        if self.random() < 0.3:
            return "\n    ".join(["def main():", *lines]) + self.choice(["", "\nmain()"])
        return "\n".join(lines)


def program(seed):
    draw = Draw(seed)
    classes = ["Leaf", "Twig", "Branch", "Trunk"][: draw.randint(2, 4)]
    return "\n".join(
        [
            HEADER + "from elsewhere import load, unknown\nn = int(input())",
            "WIDTH, SIZES = 4, [4]\nclass Settings:\n    width = 4",
            *(
                draw.cls(name, classes[: at * (at > 1 or draw.random() < 0.7)])
                for at, name in enumerate(classes)
            ),
            "other = Leaf(4, 2)",
            *(draw.use(classes) for _ in range(draw.randint(0, 2))),
            "",
        ]
    )
