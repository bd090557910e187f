"""Random models of whole sequences that look a bounded way ahead, or not at all."""

import numpy as np

import lodrt as lr

WIDTH = 6
TOKENS = 5


class RandomModel:
    """`outputs` has sequences, and then values that sum up a whole one."""

    def __init__(self, seed, looks_ahead):
        self.rng = np.random.default_rng(seed)
        self.looks_ahead = looks_ahead
        with lr.Program() as self.program:
            self.style = lr.data("style", [WIDTH])
            self.summaries = []
            words = lr.nn.Embedding(TOKENS, WIDTH)(lr.data("ids", (), "int64", 1))
            values = [lr.data("x", [WIDTH], lod_level=1), words]
            for _ in range(self.rng.integers(2, 8)):
                values = self.grow(values)
            sequences = [values[-1], self.one_of(values)]
            kind = self.one_of(["sum", "mean", "sqrt", "max", "min", "first", "last"])
            self.summaries.append(self.dense(lr.sequence_pool(self.one_of(values), kind)))
            self.summaries.append(lr.sequence_lengths(values[-1]))
        self.outputs = {f"y{i}": y for i, y in enumerate(sequences + self.summaries)}

    def one_of(self, items):
        return items[self.rng.integers(len(items))]

    def number(self, low, high):
        return int(self.rng.integers(low, high + 1))

    def array(self, *shape):
        return self.rng.uniform(-0.6, 0.6, shape).astype("float32")

    def dense(self, x):
        return x @ self.array(x.shape[-1], WIDTH) + self.array(WIDTH)

    def grow(self, values):
        """All of `values` are equally long, and so are those that it returns."""
        choice = self.rng.random()
        if choice < 0.2:
            return [self.one_of(self.resampling())(values[-1])]
        x = self.one_of(values)
        if choice < 0.65:
            return [*values, self.one_of(self.filters())(x)]
        joined = self.one_of(self.joins())(values[-1], x)
        return [*values, joined]

    def padding(self, size, dilation):
        total = (size - 1) * dilation
        after = self.number(0, total) if self.looks_ahead else 0
        return total - after, after

    def filters(self):
        size, dilation = self.number(1, 4), self.number(1, 3)
        ends = self.padding(size, dilation)
        window = {"dilation": dilation, "padding": [ends]}
        mode = self.one_of(["zeros", "edge", "reflect" if self.looks_ahead else "zeros"])
        shift = self.number(-3 if self.looks_ahead else 1, 3)

        def convolve(x):
            groups = self.one_of([1, 2, WIDTH])
            weights = self.array(size, WIDTH // groups, WIDTH), self.array(WIDTH)
            y = lr.sequence_conv(x, *weights, groups=groups, padding_mode=mode, **window)
            normed = lr.batch_norm(y, self.array(WIDTH), 1 + self.array(WIDTH))
            return self.one_of([y, lr.relu(y), normed])

        def spectrogram(x):
            image, weight = lr.reshape(x, [3, 2]), self.array(size, 3, 2, 2)
            y = lr.sequence_conv(image, weight, dilation=(dilation, 1), padding=[ends, 1])
            return lr.reshape(lr.conv(y, self.array(2, 2, 2), padding="same"), [WIDTH])

        def pool(x):
            kind, counts = self.one_of([("max", False), ("mean", False), ("mean", True)])
            return lr.sequence_window_pool(x, kind, size, stride=1, count_padding=counts, **window)

        def stacked(x):
            rows = lr.sequence_window(x, size, -ends[0], dilation, self.one_of([None, 0.5]))
            return self.dense(lr.reshape(rows, [-1]))

        def recurrent(x):
            layer, start = self.one_of([(lr.nn.GRU, self.style), (lr.nn.LSTM, None)])
            y, final = layer(WIDTH)(x, start)
            self.summaries.append(final if start is not None else final[1])
            return y

        def attend(x):
            heads = [lr.reshape(y, [2, 3]) for y in (self.dense(x), x, x)]
            causal = not self.looks_ahead or self.rng.random() < 0.5
            mixed = lr.self_attention(*heads, causal=causal, window=self.one_of([1, 3, 20]))
            return lr.reshape(mixed, [WIDTH])

        def draw(x):
            """Draws depend on the position, and in a loop on the step."""
            if self.rng.random() < 0.5:
                ids = lr.sample(x, 7)
            else:
                ids, _ = lr.nn.RNN(lambda x, h: (lr.sample(x + h, 7), x), state_size=WIDTH)(x)
            return x + lr.one_hot(ids, WIDTH)

        def down_and_up(x):
            """Another rate in between, which a stream can pair with its input only by counting."""
            up = {"stride": 2, "transposed": True, "padding": "causal"}
            doubled = lr.sequence_conv(x, self.array(3, WIDTH, WIDTH), **up)
            after = int(self.looks_ahead)
            return lr.sequence_window_pool(doubled, "max", 3, stride=2, padding=[(2 - after, 0)])

        return [
            convolve,
            convolve,
            spectrogram,
            pool,
            stacked,
            recurrent,
            attend,
            draw,
            down_and_up,
            lambda x: lr.sequence_shift(x, shift, self.one_of([None, self.style])),
            lambda x: lr.nn.RNN(lambda x, h: (h + x, h + x), state_size=WIDTH)(x)[0],
            lambda x: x * lr.sin(lr.cast(lr.sequence_positions(x), "float32")),
            lambda x: lr.layer_norm(x + lr.sequence_expand(self.style, x)),
            self.dense,
        ]

    def joins(self):
        def cell(pair, h):
            h = lr.tanh(self.dense(lr.concat([pair[0], h, pair[1]])))
            return h, h

        def product(x):
            return x @ self.array(WIDTH, WIDTH)

        return [
            lambda a, b: a + b,
            lambda a, b: lr.tanh(a) * b,
            lambda a, b: a + product(b),
            lambda a, b: self.dense(b) + product(a) + b,
            lambda a, b: product(a) + (product(lr.tanh(b)) + self.array(WIDTH)),
            lambda a, b: self.dense(lr.concat([b, a])),
            lambda a, b: lr.nn.RNN(cell)((a, b), self.style)[0],
        ]

    def resampling(self):
        size, stride, dilation = self.number(1, 5), self.number(1, 4), self.number(1, 2)
        ends = [(self.number(0, 4), self.number(0, 4))]
        window = {"stride": stride, "dilation": dilation, "padding": ends}
        weight = self.array(size, WIDTH, WIDTH)
        cropped = window | {"padding": [(self.number(-2, 3), self.number(-2, 3))]}
        if not self.looks_ahead:
            window = cropped = window | {"padding": "causal"}
        causal = [
            lambda x: lr.sequence_conv(x, weight, **cropped),
            lambda x: lr.sequence_conv(x, weight, transposed=True, **cropped),
            lambda x: lr.sequence_window_pool(x, "mean", size, **window),
            lambda x: lr.sequence_slice(x, 0, None, stride),
            lambda x: self.dense(lr.sequence_reshape(x, 2)),
            lambda x: lr.sequence_shift(x, self.one_of([-2, 3]), self.style, grow=True),
        ]
        ceil = {"ceil_mode": True, "count_padding": True}
        others = [
            lambda x: lr.sequence_conv(x, weight, padding_mode="reflect", **window),
            lambda x: lr.sequence_window_pool(
                x, self.one_of(["max", "mean"]), size, **ceil, **window
            ),
            lambda x: lr.sequence_slice(x, self.number(0, 3), -self.number(1, 3), stride),
            lambda x: self.dense(lr.sequence_reshape(lr.sequence_reshape(x, 1), 3)),
        ]
        return causal + others if self.looks_ahead else causal

    def signal(self, length):
        """One sample."""
        ids = self.rng.integers(TOKENS, size=length)
        return {"x": self.array(length, WIDTH), "ids": ids, "style": self.array(WIDTH)}
