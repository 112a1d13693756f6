from tests.checking import check


def signatures(report):
    return {name: model.signature for name, model in report.models.items()}


def test_every_form_of_annotation(tmp_path):
    check(
        tmp_path,
        """
        HEADS = 4
        Scalar = Float32[()]

        @mf.model
        def forms(a: Float32[B, 2 * H], b: Float[N, N], c: Int[B], d: Tensor[2, 3], e: Scalar,
                  f: Float32, g: Float32[B, D // HEADS, T - 1], h: Float32[None, 3],
                  n: Annotated[int, K]):
            a = a  # type Float32[B, 2*H]
            b = b @ b  # type Float[N, N]
            c = c + 1  # type Int[B]
            d = tf.transpose(d)  # type Tensor[3, 2]
            e = -e  # type Float32[()]
            f = tf.exp(f)  # type Float32
            g = g  # type Float32[B, D//4, T - 1]
            h = tf.reduce_sum(h, 0)  # type Float32[3]
            return tf.zeros([n, n + 1])  # type Float32[K, K + 1]

        @mf.model
        def leading(x: Float32[..., D], w: Float32[D, K]) -> Float32[..., K]:
            heads = tf.reshape(x, [*x.shape[:-1], 1, x.shape[-1]])  # type Float32[..., 1, D]
            return tf.nn.softmax(x @ w)

        @mf.model
        def calls(x: Float32[B, T, 8], w: Float32[8, 2]):
            return leading(x, w)  # type Float32[B, T, 2]

        @mf.model
        def malformed(x: Float32["B", 3]):  # error[tensor-unsupported] mf.Dim
            return x

        class Malformed(NamedTuple):
            y: Float32[2.5]

        @mf.model
        def malformed_field(x: Float32[3]) -> Malformed:  # error[tensor-unsupported] 2.5 cannot
            return x

        def takes_malformed(pair: Malformed):
            return pair.y

        @mf.model
        def passes_malformed(x: Float32[3], pair):
            takes_malformed(pair)
            return x

        @mf.model
        def name_as_value(x: Float32[B, 4]):
            return tf.reshape(x, [B, 2, 2])  # error[tensor-unsupported] x.shape[0]
    """,
    )


def test_equalities_follow_from_the_signature(tmp_path):
    check(
        tmp_path,
        """
        @mf.model
        def f(x: Float32[B, N], y: Float32[M, K], v: Float32[B], g: Float[B, N]) -> Float32[B, N]:
            a = x @ y  # error[tensor-shape] inner sizes N and M differ
            b = tf.nn.relu(a) @ y + 1
            c = x + v  # error[tensor-shape] [:, None]
            d = g + x  # error[tensor-dtype]
            return tf.transpose(x)  # error[tensor-shape] transpose it
    """,
    )


def test_requirements_are_inferred_and_enforced(tmp_path):
    report = check(
        tmp_path,
        """
        POSITIONS = tf.zeros([1024, 8])

        @mf.model
        def heads(x: Float32[B, D], h: Annotated[int, H]) -> Float32[B, H, D // H]:
            return tf.reshape(x, [x.shape[0], h, -1])

        @mf.model
        def placed(x: Float32[B, T, 8]):
            return x + POSITIONS[: x.shape[1]]

        @mf.model
        def guarded(x: Float32[T], first: bool):
            assert len(x) <= 9
            return x[0] if first else tf.reduce_sum(x)

        @mf.model
        def caller(x: Float32[B, N]):
            return heads(x, 4)  # type Float32[B, 4, N//4]

        @mf.model
        def never(x: Float32[B, 6]):
            assert x.shape[0] < 0  # error[tensor-shape] can never hold
            return heads(x, 4)  # error[tensor-shape] requires D % H == 0, but D is 6

        def plain():
            placed(tf.zeros([2, 2000, 8]))  # error[tensor-shape] T <= 1024
            placed(np.zeros((2, 5, 8)))
            placed(tf.zeros([2, 5, 8], tf.float64))  # error[tensor-dtype] argument `x`
            guarded(tf.zeros([0]), False)
            guarded(tf.zeros([0]), True)  # error[tensor-shape]
            tf.zeros([2]) + tf.zeros([3])  # error[tensor-shape]
    """,
    )
    found = signatures(report)
    assert found["heads"].endswith("requires D % H == 0")
    assert found["placed"].endswith("requires T <= 1024")
    assert found["guarded"].endswith("requires T <= 9; T >= 1 if first")
    assert found["caller"].endswith("requires N % 4 == 0")


def test_undeclared_sizes_are_flexible(tmp_path):
    report = check(
        tmp_path,
        """
        @mf.model
        def plain_int(x: Float32[B, D], n: int):
            return x @ tf.ones([n, 2])

        @mf.model
        def masked(x: Float32[B, D], keep: Bool[B]) -> Float32[N, D]:
            kept = tf.boolean_mask(x, keep)  # type Float32[None, D]
            named: Float32[K, D] = kept  # type Float32[K, D]
            return kept * tf.boolean_mask(x, keep)

        def factory(width):
            w = tf.ones([width, 3])

            @mf.model
            def closure(x: Float32[B, D]):
                return x @ w  # type Float32[B, 3]

            return closure
    """,
    )
    assert (
        "D == n" in signatures(report)["plain_int"] or "n == D" in signatures(report)["plain_int"]
    )


def test_nothing_is_lost_in_silence(tmp_path):
    report = check(
        tmp_path,
        """
        import elsewhere

        @mf.extern
        def foreign(x: Float32[B, D]) -> Float32[D, B]:
            return elsewhere.anything(x)

        @mf.model
        def f(x: Float32[B, 3], w: Float32[4, 2], unannotated):
            lost = elsewhere.op(x)  # note[tensor-unchecked] `elsewhere.op` has no rule
            further = lost @ w + x
            trusted: Float32[B, 4] = elsewhere.op(x)
            wrong: Float32[B, 4] = x  # error[tensor-shape] `wrong` must be Float32[B, 4]
            flipped = foreign(trusted)  # type Float32[4, B]
            tf.print(x)
            silenced = x @ w  # type: ignore[tensor-shape]
            return trusted @ w  # type Float32[B, 2]

        @mf.model
        def g(x: Float32[B], other):  # note[tensor-unchecked] `other` has no shape annotation
            return x + other
    """,
    )
    assert [diagnostic.code for diagnostic in report.silenced] == ["tensor-shape"]


def test_structures(tmp_path):
    check(
        tmp_path,
        """
        class State(NamedTuple):
            h: Float32[B, H]
            c: Float32[B, H]

        @dataclass
        class Linear:
            w: Float32[N, M]

        @mf.model
        def step(s: State, xs: list[Float32[B, H]], named: dict[str, Float32[H]],
                 mask: Bool[B] | None = None) -> State:
            h = sum(xs) + named["bias"] + s.h  # type Float32[B, H]
            if mask is not None:
                h = tf.where(mask[:, None], h, 0.0)
            return State(h, c=s[1])

        @mf.model
        def wrong(s: State) -> tuple[State, Float32[B]]:
            return s._replace(c=s.c[:, 1:]), s.h[:, 0]  # error[tensor-shape] result[0].c

        @mf.model
        def too_few(s: State) -> tuple[Float32[B, H], Float32[B, H], Float32[B, H]]:
            return s.h, s.c  # error[tensor-shape]

        @mf.model
        def two_layers(x: Float32[B, 4], first: Linear, second: Linear):
            return x @ first.w @ second.w

        def main():
            a, b = Linear(tf.ones([4, 5])), Linear(tf.ones([5, 6]))
            two_layers(tf.ones([1, 4]), a, b)
            two_layers(tf.ones([1, 4]), a, a)  # error[tensor-shape]
    """,
    )


def test_a_mistake_in_a_helper_shows_the_calls(tmp_path):
    (tmp_path / "layers.py").write_text("def dense(x, w):\n    return x @ w\n")
    check(
        tmp_path,
        """
        from layers import dense

        def block(x, w):
            return dense(dense(x, w), w)  # error[tensor-shape] `block` is called from line

        @mf.model
        def f(x: Float32[B, 3], w: Float32[3, 4]):
            return block(x, w)

        @mf.model
        def caller(x: Float32[B, 3]):
            return f(x, tf.ones([3, 4])) + 1
    """,
    )


def test_classes(tmp_path):
    check(
        tmp_path,
        """
        class Declared(tf.Module):
            w: Float32[N, M]

            def __init__(self, n: int, m: int):
                self.w = tf.Variable(tf.ones([n, m]))

            @mf.model
            def __call__(self, x: Float32[B, N]) -> Float32[B, M]:
                return x @ self.w

            @mf.model
            def backwards(self, x: Float32[B, M]):
                return x @ self.w  # error[tensor-shape] M and N

        class Stack(tf.Module):
            def __init__(self, sizes: list[int]):
                self.a, self.b = tf.ones([64, 10]), tf.ones([32, 5])
                self.layers = [Declared(n, m) for n, m in zip(sizes, sizes[1:])]

            @mf.model
            def __call__(self, x: Float32[B, D]) -> Float32[B, None]:
                for layer in self.layers:
                    x = tf.nn.relu(layer(x))
                return x

            @mf.model
            def known_values_count(self, x: Float32[B, D]):
                fine = x @ self.a  # type Float32[B, 10]
                return self.a @ self.b  # error[tensor-shape] 10 comes from `self.a`

        def main():
            small, large = Declared(2, 3), Declared(3, 9)
            large(small(tf.ones([7, 2])))
            small(large(tf.ones([7, 3])))  # error[tensor-shape] N is 2
    """,
    )


def test_every_arm_of_a_python_branch_is_checked(tmp_path):
    check(
        tmp_path,
        """
        @mf.model
        def f(x: Float32[B, 4], training: bool, wide: bool) -> Float32[B, 4]:
            if training:
                y = x @ tf.ones([5, 4])  # error[tensor-shape]
            if wide:
                x = tf.concat([x, x], 1)
            return x  # error[tensor-shape]

        @mf.model
        def correlated(x: Float32[B, 4], wide: bool) -> Float32[B, 4]:
            if wide:
                x = tf.concat([x, x], 1)
            x = tf.nn.relu(x)
            if wide:
                x = x[:, :4]
            return x
    """,
    )


def test_control_flow_on_tensors(tmp_path):
    check(
        tmp_path,
        """
        @mf.model
        def branches(x: Float32[B, D], c: Bool[()]):
            if c:
                size, unused = x, x
            else:
                size, unused = tf.concat([x, x], 1), x[0]
            size = size  # type Float32[B, None]
            if c:  # error[tensor-shape] ranks differ
                x = tf.reduce_sum(x)
            x = x + 1
            if c:  # error[tensor-unsupported] only one branch
                new = size
            return new

        @mf.model
        def loops(x: Float32[B, D], rows: Float32[T, B, D], n: Annotated[int, N]):
            grown = x[:, None]
            for row in rows:
                grown = tf.concat([grown, row[:, None]], 1)
            grown = grown  # type Float32[B, T + 1, D]
            i, tail = tf.constant(0), tf.zeros([0])
            while i < n:
                i, tail = i + 1, tf.concat([tail, [1.0, 2.0]], 0)
            tail = tail  # type Float32[2*N]
            while tf.reduce_sum(tail) < 9:
                tail = tf.concat([tail, tail], 0)
            tail = tail  # type Float32[None]
            for row in rows:  # error[tensor-dtype] changes type
                x = tf.cast(x, tf.float64)
            return x

        @mf.model
        def lists(rows: Float32[T, D]):
            kept = []
            for row in rows:  # error[tensor-unsupported] TensorArray
                kept.append(row)
            outputs = [rows[t] for t in range(len(rows))]
            return tf.stack(outputs)  # type Float32[T, D]

        @mf.model
        def second_iteration(h: Float32[B, D], w: Float32[D, K], n: int):
            for _ in range(n):
                h = h @ w  # error[tensor-shape]
            return h
    """,
    )


def test_what_a_model_cannot_hold(tmp_path):
    check(
        tmp_path,
        """
        def countdown(x, n):
            return x if n == 0 else countdown(x, n - 1)  # note[tensor-unchecked] calls itself

        @mf.model
        def f(x: Float32[B, D], n: int, i: Int32[()]):
            a = x.T  # error[tensor-unsupported] tf.transpose
            x[0] = 1.0  # error[tensor-unsupported] tensor_scatter_nd_update
            b = tf.log(x)  # error[tensor-unsupported] tf.math.log
            c = tf.reduce_summ(x)  # error[tensor-unsupported] tf.reduce_sum
            d = tf.reduce_sum(x, dim=0)  # error[tensor-shape] no parameter `dim`
            e = [x, x][i]  # error[tensor-unsupported] tf.gather
            p, q, r = x.shape  # error[tensor-shape] 2 sizes
            u, v = tf.linalg.svd(x)  # error[tensor-shape] 3 values
            r = tf.linalg.qr(x).l  # error[tensor-shape] no field `l`
            return countdown(x, n)
    """,
    )
