"""Random programs of linear algebra, with shared values, helpers, checks and branches."""

import random

from tests.optimize.harness import signature

_SIZES = ["N", "N", "M", "K", "1"]


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.dtype = self.random.choice(["float64"] * 4 + ["complex128"])
        self.parameters = {}
        self.variables = {}
        self.lines = []
        self.helpers = ["SCALE = 2\n"]
        shapes = [self.shape() for _ in range(self.random.choice([1, 1, 2, 3]))]
        results = [self.named(shape, 4) for shape in shapes[1:]]
        self.lines.append(f"return {', '.join([*results, self.tensor(shapes[0], 4)])}")

    @property
    def source(self):
        head = f"def f({signature(self.parameters, self.dtype.title())}):"
        return "".join(self.helpers) + "\n    ".join([head, *self.lines]) + "\n"

    def size(self):
        return self.random.choice(_SIZES)

    def shape(self):
        rank = self.random.choice([0, 1, 2, 2, 2, 3])
        return ("B",) * (rank == 3) + tuple(self.size() for _ in range(min(rank, 2)))

    def leaf(self, shape):
        known = [name for name, found in self.variables.items() if found == shape]
        if known and self.random.random() < 0.6:
            return self.random.choice(known)
        name = f"p{len(self.parameters)}"
        self.parameters[name], self.variables[name] = " ".join(shape), shape
        return name

    def named(self, shape, depth):
        value = self.operation(shape, depth)
        same = [name for name, found in self.variables.items() if found == shape]
        name = self.random.choice(same) if same and self.random.random() < 0.3 else None
        name = name or f"t{len(self.lines)}"
        other = self.leaf(shape)
        self.variables[name] = shape
        self.lines += self.random.choice(
            [
                *[[f"{name} = {value}"]] * 5,
                [f"{name}, _ = {value}, {other}"],
                [f"{name} = {value}", f"{name}, {other} = {other}, {name}"],
                [f"{name} = {value}", f"assert len(tf.shape({other})) < 9"],
                [f"{name} = {value}", f"{other} = tf.ensure_shape({other}, {[None] * len(shape)})"],
                [f"{name} = {value}", "if SCALE > 1:", f"    {other} = {name} - {other}"],
                [f"{name} = {value}", f"if 0 < tf.size({other}) < 9:", f"    {name} = -{name}"],
                [f"{name} = [{value} for _ in range(1)][0]"],
                [
                    f"{name} = {other}",
                    "for _ in range(SCALE):",
                    f"    {name} = {name} / 2 + ({value})",
                ],
                [
                    f"{name} = {other}",
                    "for _ in tf.range(2):",
                    f"    {name} = tf.sin(({value}) / 50)",
                ],
            ]
        )
        return name

    def tensor(self, shape, depth):
        draw = self.random.random()
        if depth == 0 or draw < 0.2:
            return self.leaf(shape)
        return self.named(shape, depth) if draw < 0.4 else f"({self.operation(shape, depth)})"

    def operation(self, shape, depth):
        options = self.options(shape)
        template, *shapes = self.random.choice(options)
        # An operand that is written out several times is kept short.
        depths = [(depth - 1) * (template.count(f"{{{i}}}") < 3) for i in range(len(shapes))]
        operands = [self.tensor(tuple(x), at) for x, at in zip(shapes, depths, strict=True)]
        if self.random.random() < 0.85:
            return template.format(*operands)
        name, parameters = f"h{len(self.helpers)}", "xyz"[: len(shapes)]
        body = f"return c * SCALE * ({template.format(*parameters)})"
        self.helpers.append(f"def {name}({', '.join(parameters)}, c=0.5):\n    {body}\n")
        return f"{name}({', '.join(operands)})"

    def options(self, shape):
        """Return the ways to make a shape: each a template, and the shapes of its operands."""
        k, choice = self.size(), self.random.choice
        stretched = tuple(choice([n, n, "1"]) for n in shape[choice([0, 0, 1]) :])
        options = [
            (choice(["{} + {}", "{} - {}", "{1} - {0}", "{} * {}"]), shape, stretched),
            (choice(["0.5 * {}", "-{}", "{} / 3", "tf.sin({} / 50)", "1 - {}"]), shape),
            ("{} / (2 + tf.sin({} / 500))", shape, stretched),
        ]
        if len(shape) < 3:
            at = self.random.randint(0, len(shape))
            wider = (*shape[:at], k, *shape[at:])
            options += [
                (f"tf.reduce_{choice(['sum', 'mean'])}({{}}, {at})", wider),
                (f"{{}}[{':, ' * at}{choice([0, -1])}]", wider),
            ]
        if len(shape) == 0:
            options += [("tf.linalg.trace({})", (k, k)), ("tf.reduce_sum({})", (k, self.size()))]
            if self.dtype == "float64":
                matrix, *shapes = self.structured((), self.size(), k)
                part = choice(["tf.linalg.slogdet({})[1]", "tf.math.log(abs(tf.linalg.det({})))"])
                options.append((part.replace("{}", matrix), *shapes))
        if len(shape) == 1:
            (n,) = shape
            options += [
                ("tf.linalg.matvec({}, {})", (n, k), (k,)),
                ("tf.linalg.matvec({}, {}, adjoint_a=True)", (k, n), (k,)),
                ("tf.tensordot({}, {}, 1)", (k,), (k, n)),
                ("tf.linalg.diag_part({})", (n, n)),
            ]
        if len(shape) >= 2:
            options += self.matrix_options(shape[:-2], *shape[-2:], k)
        return options

    def structured(self, batch, n, k):
        """Return the template of a regular matrix that has structure, and its operands' shapes."""
        u, d = "tf.sin({0} / 500)", "tf.linalg.diag(2 + tf.sin({1} / 500))"
        ut, eye = f"tf.linalg.matrix_transpose({u})", "tf.eye({1}.shape[-1], dtype={1}.dtype)"
        lower = f"tf.linalg.band_part({u} @ {ut} + {d}, -1, 0)"
        matrix = self.random.choice(
            [
                f"{u} @ {ut} + {d}",
                f"3 * {eye} + {u} @ {ut} / 2",
                f"{u} @ tf.linalg.matrix_transpose(tf.cos({{0}} / 500)) / 9 - {d}",
                f"{d} @ ({u} @ {ut} + {eye}) @ {d}",
                f"{d} + {eye}",
                lower,
                f"tf.linalg.matrix_transpose({lower}) @ {lower}",
            ]
        )
        return f"({matrix})", (*batch, n, k), (*batch, n)

    def matrix_options(self, batch, m, n, k):
        some = self.random.choice([batch, ()])
        options = [
            *[("{} @ {}", (*batch, m, k), (*some, k, n))] * 4,
            *[("{} @ {}", (*some, m, k), (*batch, k, n))] * 2,
            ("tf.matmul({}, {}, transpose_a=True)", (*batch, k, m), (*some, k, n)),
            ("tf.linalg.matrix_transpose({})", (*batch, n, m)),
            ("tf.linalg.adjoint({})", (*batch, n, m)),
            ("{}[..., None] * {}[..., None, :]", (*batch, m), (*some, n)),
            ("{}[..., ::-1]", (*batch, m, n)),
            ('tf.einsum("...km,nk->...mn", {}, {})', (*batch, k, m), (n, k)),
        ]
        ones = f"tf.ones([{{1}}.shape[0], {{2}}.shape[0]], tf.{self.dtype})"
        options.append((f"{{0}} - {ones} / 4", (*batch, m, n), (m,), (n,)))
        if not batch:
            options.append(("tf.reshape({}, [-1, 1]) * {}", (m,), (n,)))
        # Far from singular, since no element of a sine of a small number is much above 1.
        regular = f"tf.sin({{0}} / 500) + 9 * tf.eye({{0}}.shape[-1], dtype=tf.{self.dtype})"
        options.append((f"tf.linalg.solve({regular}, {{1}})", (*batch, m, m), (*batch, m, n)))
        matrix, *shapes = self.structured(batch, m, k)
        options += [
            (f"tf.linalg.solve({matrix}, {{2}})", *shapes, (*batch, m, n)),
            (f"tf.linalg.inv({matrix}) @ {{2}}", *shapes, (*batch, m, n)),
        ]
        if m == n:
            options += [
                (f"tf.linalg.inv({matrix})", *shapes),
                *[("tf.linalg.diag({})", (*batch, n))] * 2,
                *[(f"tf.linalg.inv({regular})", (*batch, n, n))] * 2,
                (f"tf.eye({{1}}.shape[0], dtype=tf.{self.dtype}) - {{0}}", (*batch, n, n), (n,)),
            ]
        if batch:
            options.append(("tf.transpose({}, [1, 2, 0])", (n, *batch, m)))
        return options
