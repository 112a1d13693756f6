"""Random expressions of a wanted shape, as text. A shape is a tuple of sizes, each as text too."""

import numpy as np

FIXED = ("1", "2", "3")
SIZES = ("B", "N", "B", "N", "2", "3", "3", "1", "2*B", "B+N", "N+1", "B*N", "(N+1)//2")
# Every function of a program has the parameters `x` and `y` in reach, and never assigns them.
PARAMETERS = {"x": ("B", "N"), "y": ("N", "3")}
_READ = {
    "B": ("x.shape[0]", "len(x)", "x.shape[-2]"),
    "N": ("x.shape[1]", "len(y)", "y.shape[0]"),
}
_READ_AS_TENSOR = {"B": ("tf.shape(x)[0]",), "N": ("tf.shape(y)[0]", "tf.shape(x)[-1]")}
_SMOOTH = ("tf.tanh", "tf.sin", "tf.sigmoid", "tf.nn.softplus", "tf.math.atan", "tf.identity")

# Python's arithmetic on two sizes, each of which is at least 1.
_ARITHMETIC = (
    *("({0}) ** -0.5", "math.sqrt({0})", "np.sqrt({0})", "math.log(1 + {0})", "float({0})"),
    *("(0.5 * ({0}))", "(({0}) / ({1}))", "min(3, {0})", "max({0}, {1})", "max(1.5, {0})"),
    *("int(1 + 0.7 * ({0}))", "math.ceil(({0}) / 2)", "round(1 + ({0}) / 4)", "(1 + ({0}) % 3)"),
    *("(({0}) ** 2 / 9)", "(1 + abs({0} - ({1})))", "(({0}) * 2**31 / 2**33)", "(1 + ({0} > {1}))"),
    *("math.prod(x.shape)", "sum(y.shape)", "x.shape.num_elements()", "len(x.shape)"),
)
# The names in `library.py`, which is not imported here as it builds its layers at once.
_LAYERS = ("dense", "gated", "norm", "stack", "residual", "damped")
_LAYERS_FOR_STATIC_SIZES = (
    "positions",
    "activated",
    "as_lambda",
    "joined",
    "placed",
    "by_position",
)


class Expressions:
    """Literal arrays stand between « and », since plain TensorFlow needs them converted."""

    def __init__(self, random, dtype, dynamic):
        self.random, self.dtype = random, dtype
        # The program must work in a trace that knows no size, where Python's tests are tensors.
        self.dynamic = dynamic
        self.features = set()
        self.depth = 1
        self.variables = dict(PARAMETERS)
        # By name, the shapes of the one argument and of the result.
        self.functions = {}

    def pick(self, *options):
        return self.random.choice(options)

    def shape(self):
        if self.depth == 1 and self.random.random() < 0.75:
            return self.pick(("B", "N"), ("B", "N"), ("N", "3"), ("N", "3"), ("B",), ("3",), ())
        return tuple(self.pick(*SIZES) for _ in range(self.pick(0, 1, 1, 2, 2, 2, 3)))

    def mean(self, name, function=""):
        value = f"{function}({name})" if function else name
        return f"tf.reduce_mean({value})"

    def number(self):
        return self.pick("2", "0.5", "-1", "1.5", "3", "0.25")

    def size(self, size, python=False):
        ways = _READ if python or self.random.random() < 0.6 else _READ_AS_TENSOR
        return "".join(self.pick(*ways[c]) if c in ways else c for c in size)

    def sizes(self, shape):
        return f"[{', '.join(map(self.size, shape))}]"

    def data(self, shape):
        numbers = np.zeros([int(size) for size in shape], object)
        pool = self.pick((1, 2, -1, 0), (0.5, -0.25, 1.0, 1.5))
        numbers.flat = self.random.choices(pool, k=numbers.size)
        return str(numbers.tolist())

    def literal(self, shape):
        first, way = f"«{self.data(shape)}»", self.random.random()
        if way < 0.15:
            return f"({first} - «{self.data(shape)}»)"
        if way < 0.3 and len(shape) == 2:
            return f"({first} @ «{self.data([shape[1]] * 2)}»)"
        return first

    def of(self, shape, depth=None):
        depth = self.depth if depth is None else depth
        if depth <= 0:
            return self._leaf(shape)
        ways = [self._unary, self._binary, self._scaled, self._reduced, self._chosen, self._called]
        ways += [self._with_literal, self._product, self._product, self._rearranged, self._sliced]
        ways += [self._with_arithmetic] * 2 + [self._layer] * 2 + [self._mapped]
        self.random.shuffle(ways)
        return next(filter(None, (way(shape, depth - 1) for way in ways)))

    def _leaf(self, shape):
        if names := [name for name, own in self.variables.items() if own == shape]:
            return self.pick(*names, names[-1])
        if not shape:
            return self.mean(self.pick(*self.variables))
        if len(shape) > 1:
            return f"({self._leaf(shape[:-1])}[..., None] * {self._leaf(shape[-1:])})"
        if self.random.random() < 0.2:
            return f"tf.sin(tf.cast(tf.range({self.size(shape[0])}), tf.{self.dtype}))"
        return {
            "B": "tf.reduce_mean(x, 1)",
            "N": self.pick("tf.reduce_sum(x, axis=0)", "y[:, 1]", "x[0]"),
            "1": "y[0, :1]",
            "2": "y[-1, 1:]",
            "3": "tf.reduce_mean(y, 0)",
            "2*B": "tf.tile(x[:, 0], [2])",
            "B+N": "tf.concat([x[:, -1], y[:, 0]], 0)",
            "N+1": "tf.pad(y[:, 2], [[0, 1]])",
            "B*N": "tf.reshape(x, [-1])",
            "(N+1)//2": "y[::2, 0]",
        }[shape[0]]

    def _unary(self, shape, depth):
        inner = self.of(shape, depth)
        ways = [f"{self.pick(*_SMOOTH)}({inner})", f"(-{inner})", f"tf.nn.relu({inner} + 0.137)"]
        if shape and shape[-1] != "1":
            ways += [f"tf.nn.softmax({inner})", f"tf.cumsum({inner}, -1)", f"{inner}[..., ::-1]"]
        return self.pick(*ways)

    def _binary(self, shape, depth):
        narrower = shape[self.random.randint(0, len(shape)) :]
        sides = [self.of(shape, depth), self.of(self.pick(shape, narrower), depth)]
        self.random.shuffle(sides)
        return self.pick("({} + {})", "({} - {})", "({} * {})", "({} / (2 + tf.sin({})))").format(
            *sides
        )

    def _scaled(self, shape, depth):
        size = self.size(self.pick(*SIZES), python=True)
        factor = self.pick(self.number(), "SCALE", "k", f"({size})", f"({size}) ** -0.5")
        way = self.pick("({0} * {1})", "({1} * {0})", "({0} / {1})", "({1} - {0})")
        return way.format(self.of(shape, depth), factor)

    def _with_arithmetic(self, shape, depth):
        self.features.add("size arithmetic")
        sizes = [self.size(self.pick(*SIZES[:4], *SIZES[8:]), python=True) for _ in range(2)]
        factor = self.pick(*_ARITHMETIC).format(*sizes)
        way = self.pick("({0} * {1})", "({1} * {0})", "({0} / {1})", "tf.minimum({0}, {1})")
        return way.format(self.of(shape, depth), factor)

    def _layer(self, shape, depth):
        if self.dtype != "float32" or len(shape) > 2:
            return None
        self.features.add("keras")
        name = self.pick(*_LAYERS, *(() if self.dynamic else _LAYERS_FOR_STATIC_SIZES))
        rows = shape[0] if shape else self.pick("B", "N")
        result = f"library.{name}({self.of((rows, '3'), depth)})"
        if not shape:
            return f"tf.reduce_mean({result})"
        if len(shape) == 1:
            return f"{result}[:, 1]"
        return result if shape[1] == "3" else f"({result}[:, :1] * {self.of(shape[1:], 0)})"

    def _mapped(self, shape, depth):
        if not shape or self.random.random() < 0.7:
            return None
        self.features.add("tensor control flow")
        rows, other = self.of(shape, depth), self.of(shape[1:], 0)
        return self.pick(
            f"tf.map_fn(lambda row: tf.sin(row) * {other}, {rows})",
            f"tf.scan(lambda total, row: tf.sin(total) + row, {rows})",
        )

    def _reduced(self, shape, depth):
        if len(shape) > 2:
            return None
        axis, size = self.random.randint(0, len(shape)), self.pick(*SIZES)
        inner = self.of((*shape[:axis], size, *shape[axis:]), depth)
        axis -= self.pick(0, len(shape) + 1)
        return f"tf.reduce_{self.pick('sum', 'mean', 'logsumexp')}({inner}, axis={axis})"

    def _chosen(self, shape, depth):
        one, other = self.of(shape, depth), self.of(shape, 0)
        masked = f"tf.where({self.of(shape, 0)} > 0.137, {one}, {other})"
        return self.pick(masked, f"({one} if {self.test(self.pick(True, False))} else {other})")

    def _called(self, shape, depth):
        names = [name for name, (_, result) in self.functions.items() if result == shape]
        if not names:
            return None
        name = self.pick(*names)
        return name.format(self.of(self.functions[name][0], depth))

    def _with_literal(self, shape, depth):
        if not shape or shape[-1] not in FIXED:
            return None
        tail = shape[-2:] if set(shape[-2:]) <= set(FIXED) else shape[-1:]
        sides = [self.of(shape, depth), self.literal(tail)]
        self.random.shuffle(sides)
        return f"({sides[0]} {self.pick('+', '-', '*')} {sides[1]})"

    def _product(self, shape, depth):
        inner = self.pick(*SIZES)
        if not shape:
            return f"tf.linalg.trace({self.of((inner, inner), depth)})"
        if len(shape) == 1:
            matrix, vector = self.of((*shape, inner), depth), self.of((inner,), depth)
            diagonal = f"tf.linalg.diag_part({self.of(shape * 2, depth)})"
            return self.pick(f"tf.linalg.matvec({matrix}, {vector})", diagonal)
        left, right = self.of((*shape[:-1], inner), depth), self.of((inner, shape[-1]), depth)
        if inner in FIXED and shape[-1] in FIXED:
            return f"({left} @ {self.literal((inner, shape[-1]))})"
        ways = ["({} @ {})"] * 3 + ["tf.einsum('...i,ij->...j', {}, {})", "tf.tensordot({}, {}, 1)"]
        ways += [f"({{}} @ tf.eye({self.size(inner)}, dtype=tf.{self.dtype}) @ {{}})"]
        return self.pick(*ways).format(left, right)

    def _rearranged(self, shape, depth):
        if not shape:
            return None
        turned = self.of(shape[::-1], depth)
        ways = [f"tf.transpose({turned})", f"tf.reshape({turned}, {self.sizes(shape)})"]
        ways += [f"tf.broadcast_to({self.of(shape[1:], depth)}, {self.sizes(shape)})"]
        if shape[0] in FIXED:
            items = ", ".join(self.of(shape[1:], depth) for _ in range(int(shape[0])))
            ways += [
                f"tf.stack([{items}])",
                f"tf.stack([{self.of(shape[1:], 0)} * j for j in {self.data(shape[:1])}])",
            ]
        if parts := {"2*B": "BB", "B+N": "NB", "N+1": "1N", "3": "21"}.get(shape[0]):
            items = ", ".join(self.of((part, *shape[1:]), depth) for part in parts)
            ways += [f"tf.concat([{items}], axis=0)"] * 3
        return self.pick(*ways)

    def _sliced(self, shape, depth):
        ways = {
            "B": [("2*B", "::2"), ("B+N", f":{self.size('B')}"), ("2*B", f"{self.size('B')}:")],
            "N": [("N+1", "1:"), ("N+1", ":-1"), ("B+N", f"{self.size('B')}:")],
            "2": [("3", "1:"), ("3", "::2")],
            "(N+1)//2": [("N", "::2"), ("N+1", "1::2")],
        }
        if not shape or shape[0] not in ways:
            return None
        whole, index = self.pick(*ways[shape[0]])
        return f"{self.of((whole, *shape[1:]), depth)}[{index}]"

    def test(self, on_tensors):
        size = self.size(self.pick("B", "N", "B+N"), python=True)
        of_sizes = [f"{size} > 2", f"flag and {size} != 3", "x.shape[:1] == y.shape[:1]"]
        if not on_tensors:
            return self.pick("flag", "not flag", "k > 1", *(() if self.dynamic else of_sizes))
        self.features.add("tensor control flow")
        if self.dynamic and self.random.random() < 0.25:
            return self.pick(*of_sizes)
        test = f"{self.of((), 0)} {self.pick('<', '>')} {self.pick('0.137', '-0.071')}"
        other = self.pick(
            self.test(False), "x[0, 0] > 0", f"{self.pick(*_READ_AS_TENSOR['N'])} > 2"
        )
        return self.pick(
            test, test, f"not {test}", f"{test} and x[0, 0] > 0", f"({other}) or {test}"
        )
