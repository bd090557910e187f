"""The functions that only move rows, against the same work on nested Python lists."""

import numpy as np
import pytest
from tests.support.harness import (
    LODS,
    Model,
    Weight,
    assert_same,
    check,
    check_gradients,
    draw_entries,
    draw_rows,
    grouped,
    lengths_of,
    run,
    values_of,
)

import lodrt as lr

LEVELS = [(name, level) for name, lengths in LODS.items() for level in range(len(lengths))]


def nest(value):
    """Lists, as deep as the LoD, around the rows."""
    items = list(values_of(value))
    for lengths in reversed(lengths_of(value)):
        rest = iter(items)
        items = [[next(rest) for _ in range(length)] for length in lengths]
    return items


def pack(items, depth, shape, dtype):
    lengths = []
    for _ in range(depth):
        lengths.append([len(item) for item in items])
        items = [entry for item in items for entry in item]
    return grouped(np.array(items, dtype).reshape(len(items), *shape), lengths)


def each(level, function, *nests):
    """`function` of each sequence of `level`, and of its fellows in the other nests."""
    if level < 0:
        return function(*nests)
    return [each(level - 1, function, *items) for items in zip(*nests, strict=True)]


def rows_of(item):
    return [row for entry in item for row in rows_of(entry)] if isinstance(item, list) else [item]


def refill(item, rows):
    return [refill(entry, rows) for entry in item] if isinstance(item, list) else next(rows)


def wrapped(row, depth):
    return [wrapped(row, depth - 1)] if depth else row


def shifted(sequence, shift, fill, grow):
    fills = [fill] * abs(shift)
    if shift >= 0:
        return (fills + sequence)[: None if grow else len(sequence)]
    return (sequence + fills)[0 if grow else -shift :]


def windows(sequence, offsets, outside):
    """`outside(p)` is the row p places past the end, or for a negative p before the start."""
    rows = rows_of(sequence)

    def at(t):
        return outside(t) if t < 0 else rows[t] if t < len(rows) else outside(t - len(rows))

    return refill(sequence, (np.array([at(t + o) for o in offsets]) for t in range(len(rows))))


def draw_beneath(rng, outer, count, depth, shape, dtype):
    """`count` entries under the levels `outer`, with new lengths down to `depth`."""
    lengths = list(outer)
    while len(lengths) < depth:
        lengths.append(rng.integers(0, 3, count).tolist())
        count = sum(lengths[-1])
    return grouped(rng.integers(-9, 10, (count, *shape)).astype(dtype), lengths)


def cases(rng, lengths, level, shape=(2,), dtype="float64"):
    """By name: a function of x and of more operands, those operands, and the result."""
    x = draw_rows(rng, lengths, shape, dtype)
    depth, count, zero = len(lengths), len(lengths[level]), np.zeros(shape, dtype)
    inner = depth - level - 1
    other = draw_beneath(rng, lengths[:level], count, depth, shape, dtype)
    entry = draw_beneath(rng, lengths[:level], count, depth - 1, shape, dtype)
    row = draw_entries(rng, lengths, level, shape, dtype)
    weight = draw_rows(rng, [[3]], shape, dtype).values
    bound = grouped(rng.integers(-4, 5, count), lengths[:level])
    picks = each(level, lambda s: [*rng.integers(0, len(s), 3)] if s else [], nest(x))
    index = pack(picks, level + 1, (), "int32")

    def case(function, reference, *operands, depth=depth, shape=shape, dtype=dtype):
        operands = (x, *operands)
        nests = [nest(operand) for operand in operands if not isinstance(operand, Weight)]
        return function, operands, pack(each(level, reference, *nests), depth, shape, dtype)

    def padded(sequence, fill):
        return np.array((rows_of(sequence) + [fill] * 9)[:9])

    at = {"level": level}
    return {
        "concat": case(
            lambda x, y: lr.sequence_concat([x, y, x], **at), lambda s, t: s + t + s, other
        ),
        "reverse": case(lambda x: lr.sequence_reverse(x, level=level - depth), lambda s: s[::-1]),
        "slice": case(lambda x: lr.sequence_slice(x, -3, step=2, **at), lambda s: s[-3::2]),
        "slice_from": case(
            lambda x, b: lr.sequence_slice(x, b, 3, **at), lambda s, b: s[b:3], bound
        ),
        "slice_between": case(
            lambda x, b: lr.sequence_slice(x, b - 2, b, **at), lambda s, b: s[b - 2 : b], bound
        ),
        "shift": case(
            lambda x: lr.sequence_shift(x, 2, **at),
            lambda s: shifted(s, 2, [] if inner else zero, False),
        ),
        "shift_in_a_number": case(
            lambda x: lr.sequence_shift(x, -1, fill=1, **at),
            lambda s: shifted(s, -1, wrapped(zero + 1, inner), False),
        ),
        "shift_in_a_weight": case(
            lambda x, w: lr.sequence_shift(x, fill=w, grow=True, **at),
            lambda s: shifted(s, 1, wrapped(weight[0], inner), True),
            Weight(weight[0]),
        ),
        "shift_in_entries": case(
            lambda x, e: lr.sequence_shift(x, -2, fill=e, grow=True, **at),
            lambda s, e: shifted(s, -2, e, True),
            entry,
        ),
        "gather": case(
            lambda x, i: lr.sequence_gather(x, i, level), lambda s, i: [s[n] for n in i], index
        ),
        "expand": case(
            lambda x, y: lr.sequence_expand(x, y, **at),
            lambda s, t: [s] * len(t),
            other,
            depth=depth + 1,
        ),
        "expand_rows": case(
            lambda x, r: lr.sequence_expand(r, x, **at),
            lambda s, r: [r] * len(s),
            row,
            depth=level + 1,
        ),
        "pad": case(
            lambda x: lr.sequence_pad(x, 9, **at),
            lambda s: padded(s, zero),
            depth=level,
            shape=(9, *shape),
        ),
        "pad_with_rows": case(
            lambda x, r: lr.sequence_pad(x, 9, fill=r, **at),
            padded,
            row,
            depth=level,
            shape=(9, *shape),
        ),
        "unpad": case(
            lambda x: lr.sequence_unpad(
                lr.sequence_pad(x, 9, fill=1, **at), lr.sequence_lengths(x, **at)
            ),
            lambda s: list(padded(s, zero + 1)[: len(s)]),
            depth=level + 1,
        ),
        "unpad_like": case(
            lambda x: lr.sequence_unpad(lr.sequence_pad(x, 9, **at), like=x), lambda s: s
        ),
        "window": case(
            lambda x: lr.sequence_window(x, 4, **at),
            lambda s: windows(s, [-2, -1, 0, 1], lambda p: zero),
            shape=(4, *shape),
        ),
        "window_ahead": case(
            lambda x: lr.sequence_window(x, 2, start=1, dilation=3, fill=1, **at),
            lambda s: windows(s, [1, 4], lambda p: zero + 1),
            shape=(2, *shape),
        ),
        "window_with_weights": case(
            lambda x, w: lr.sequence_window(x, 2, start=-2, dilation=3, fill=w, **at),
            lambda s: windows(s, [-2, 1], lambda p: weight[2 + p]),
            Weight(weight),
            shape=(2, *shape),
        ),
        "wrap_sequences": case(lambda x: lr.lod_add_level(x, **at), lambda s: [s], depth=depth + 1),
        "wrap_entries": case(
            lambda x: lr.lod_add_level(x, level=level + 1),
            lambda s: [[e] for e in s],
            depth=depth + 1,
        ),
        "drop_and_group": case(
            lambda x: lr.lod_add_level(
                lr.lod_drop_level(x, **at), lr.sequence_lengths(x, **at), **at
            ),
            lambda s: s,
        ),
        "drop_and_reset": case(
            lambda x: lr.lod_reset(lr.lod_drop_level(x, **at), x, across_samples=level == 0),
            lambda s: s,
        ),
        "mask": case(
            lambda x: lr.sequence_mask(x, 9, **at),
            lambda s: np.arange(9) < len(rows_of(s)),
            depth=level,
            shape=(9,),
            dtype="bool",
        ),
        "lengths": case(
            lambda x: lr.sequence_lengths(x, **at), len, depth=level, shape=(), dtype="int64"
        ),
        "positions": case(
            lambda x: lr.sequence_positions(x, **at),
            lambda s: list(range(len(s))),
            depth=level + 1,
            shape=(),
            dtype="int64",
        ),
    }


NAMES = list(cases(np.random.default_rng(0), [[1]], 0))
MOVERS = [name for name in NAMES if name not in ("mask", "lengths", "positions")]


@pytest.mark.parametrize(("lod", "level"), LEVELS)
def test_results_match_lists(lod, level, device, rng):
    for name, (function, operands, want) in cases(rng, LODS[lod], level).items():
        assert_same(run(device, function, *operands), want, note=name)


@pytest.mark.parametrize(
    ("shape", "dtype"), [((), "bool"), ((3,), "int32"), ((), "int64"), ((0,), "float32")]
)
def test_any_row_moves(shape, dtype, device, rng):
    for name, (function, operands, want) in cases(rng, LODS["nested"], 1, shape, dtype).items():
        assert_same(run(device, function, *operands), want, note=name)


@pytest.mark.parametrize("name", MOVERS)
def test_gradients(name, device, rng):
    for lengths, level in [([[2, 0], [1, 2]], 0), ([[2, 0], [0, 3]], 1)]:
        function, operands, _ = cases(rng, lengths, level, ())[name]
        check_gradients(device, function, *operands)


@pytest.mark.parametrize("lod", ["all_empty", "no_samples"])
def test_gradients_over_no_rows(lod, device, rng):
    for name, (function, operands, _) in cases(rng, LODS[lod], 0).items():
        if name in MOVERS:
            model = Model(device, function, *operands)
            with model.program:
                model.outputs = lr.gradients(model.outputs[0], model.variables[:1])
            assert_same(model.run()[0], operands[0], note=name)


def with_gradients(function):
    def both(*variables):
        y = function(*variables)
        if y.dtype.kind != "f":
            return [y]
        return [y, *lr.gradients(y * y, [v for v in variables if v.dtype.kind == "f"])]

    return both


@pytest.mark.parametrize("name", NAMES)
def test_a_step_gives_what_the_whole_batch_does(name, device, rng):
    lengths = LODS["three_levels"]
    for level in (2,) if name.startswith("drop") else (1, 2):  # A step cannot drop its level 0.
        whole, operands, _ = cases(rng, lengths, level)[name]
        part = cases(rng, lengths[1:], level - 1)[name][0]

        def looped(*variables, part=part):
            rnn = lr.DynamicRNN()
            with rnn.block():
                rnn.output(part(*(rnn.step_input(v) if v.lod_level else v for v in variables)))
            return rnn()

        want = Model(device, with_gradients(whole), *operands).run()
        check(device, with_gradients(looped), operands, want)


def test_programs_survive_serializing(device, rng):
    for name, (function, operands, _) in cases(rng, LODS["three_levels"], 1).items():
        model = Model(device, with_gradients(function), *operands)
        copy = lr.Program.parse(model.program.serialize())
        results = lr.Executor(device).run(copy, model.feed, model.outputs)
        for got, want in zip(results, model.run(), strict=True):
            assert_same(got, want, note=name)


def test_a_step_may_pick_from_an_outer_variable(device, rng):
    def picked(x, positions):
        rnn = lr.DynamicRNN(level=1)
        with rnn.block():
            start = rnn.step_input(positions)
            rnn.output(lr.sequence_pool(lr.sequence_slice(x, start, start + 2), "sum"))
        return rnn()

    x = draw_rows(rng, [[2, 1], [3, 0, 2]])
    positions = lr.lod_tensor([[[2, 0], [1]], [[]]], 2, "int64")
    want = each(1, lambda s, ps: [sum(s[p : p + 2]) for p in ps], nest(x), nest(positions))
    check(device, picked, [x, positions], pack(want, 2, (), "float64"))
    check_gradients(device, picked, x, positions)


def test_a_wrapped_memory_outlives_its_step(device, rng):
    def sums(x):
        rnn = lr.DynamicRNN()
        with rnn.block():
            total = rnn.memory(shape=(), dtype="float64")
            after = total + rnn.step_input(x)
            rnn.update_memory(total, after)
            rnn.output(lr.lod_add_level(after * 2))
        return rnn()

    x = draw_rows(rng, [[300, 2]])
    want = [[[2 * total] for total in np.cumsum(sequence)] for sequence in nest(x)]
    check(device, sums, [x], pack(want, 2, (), "float64"))


@pytest.mark.parametrize("level", [0, 1, 2])
def test_dropping_a_level_joins_its_sequences(level, device, rng):
    x = draw_rows(rng, LODS["three_levels"])
    want = each(level - 1, lambda sequences: [e for s in sequences for e in s], nest(x))
    got = run(device, lambda x: lr.lod_drop_level(x, level=level), x)
    assert_same(got, pack(want, 2, (), "float64"))


def test_a_list_of_lengths_cuts_every_sequence(device):
    x = lr.lod_tensor([[1, 2, 3], [4, 5, 6]], 1, "int64")
    inner, outer = run(
        device, lambda x: [lr.lod_add_level(x, [1, 0, 2]), lr.lod_add_level(x, [2], level=0)], x
    )
    assert inner.tolist() == [[[1], [], [2, 3]], [[4], [], [5, 6]]]
    assert outer.tolist() == [[[1, 2, 3], [4, 5, 6]]]


def test_extreme_bounds_are_clamped(device):
    low, high = -(2**63), 2**63 - 1

    def function(x):
        return [
            lr.sequence_slice(x, low, high),
            lr.sequence_slice(x, high, low),
            lr.sequence_slice(x, 1, step=high),
            lr.sequence_shift(x, low),
            lr.sequence_shift(x, high),
        ]

    results = run(device, function, lr.lod_tensor([[1, 2, 3]], 1, "int64"))
    assert [y.tolist()[0] for y in results] == [[1, 2, 3], [], [2], [0, 0, 0], [0, 0, 0]]


def test_ids_keep_their_symbols_in_a_saved_model(device, tmp_path):
    with lr.Program() as program:
        x = lr.data("x", (), "int64", 1, symbols=["<s>", "a", "b"])
        other = lr.data("other", (), "int64", 1, symbols=["b", "a"], source="x")
        padded = lr.sequence_pad(x, 3, fill="<s>")
        fetch = {
            "joined": lr.sequence_concat([lr.sequence_reverse(x), lr.sequence_slice(x, 1)]),
            "shifted": lr.sequence_shift(lr.sequence_gather(x, lr.sequence_positions(x)), fill=2),
            "regrouped": lr.lod_reset(lr.lod_drop_level(lr.lod_add_level(x)), x),
            "padded": padded,
            "unpadded": lr.sequence_unpad(padded, like=x),
            "fill_is_no_symbol": lr.sequence_pad(x, 3, fill=-1),
            "vocabularies_differ": lr.sequence_concat([x, other]),
        }
    lr.save(tmp_path / "model.lodrt", program, lr.Executor(device), fetch=fetch)
    results = lr.load(tmp_path / "model.lodrt", device).run({"x": ["ab"]})
    assert {name: y.tolist()[0] for name, y in results.items()} == {
        "joined": ["b", "a", "b"],
        "shifted": ["b", "a"],
        "regrouped": ["a", "b"],
        "padded": ["a", "b", "<s>"],
        "unpadded": ["a", "b"],
        "fill_is_no_symbol": [1, 2, -1],
        "vocabularies_differ": [1, 2, 1, 0],
    }


REGROUPINGS = {
    "lod_drop_level": lambda x: lr.lod_drop_level(x, level=0),
    "lod_add_level": lambda x: lr.lod_add_level(x, [1], level=0),
    "lod_reset": lambda x: lr.lod_reset(x, x, across_samples=True),
}


@pytest.mark.parametrize("name", REGROUPINGS)
def test_samples_are_not_regrouped_in_a_step_or_a_saved_model(name, tmp_path):
    with lr.Program() as program:
        x = lr.data("x", lod_level=2)
        y = REGROUPINGS[name](x)
        rnn = lr.DynamicRNN()
        with pytest.raises(ValueError, match=f"{name}: this would mix"), rnn.block():
            REGROUPINGS[name](rnn.step_input(x))
    with pytest.raises(ValueError, match=name):
        lr.save(tmp_path / "model.lodrt", program, lr.Executor(), fetch={"y": y})


# x has the lengths [2, 1], the ids [[0 1] [1]] do too, and y has [[1, 2], [1, 1, 1]].
MISTAKES = {
    "gather_past_the_end": (
        lambda x, ids, y: lr.sequence_gather(x, ids),
        IndexError,
        'entry 1 of sequence 1 of "x", which has 1 entries',
    ),
    "gather_before_the_start": (
        lambda x, ids, y: lr.sequence_gather(x, ids - 1),
        IndexError,
        "entry -1 of sequence 0",
    ),
    "gather_at_another_depth": (
        lambda x, ids, y: lr.sequence_gather(y, ids),
        ValueError,
        "must hold a sequence of positions",
    ),
    "gather_in_other_sequences": (
        lambda x, ids, y: lr.sequence_gather(y, lr.lod_add_level(ids)),
        ValueError,
        "different outer sequences",
    ),
    "concat_nothing": (lambda x, ids, y: lr.sequence_concat([]), ValueError, "xs is empty"),
    "concat_depths": (lambda x, ids, y: lr.sequence_concat([x, y]), ValueError, "like those of"),
    "concat_dtypes": (lambda x, ids, y: lr.sequence_concat([x, ids]), TypeError, "Cast one"),
    "level": (lambda x, ids, y: lr.sequence_reverse(x, level=1), ValueError, "Pass level=0"),
    "slice_backwards": (lambda x, ids, y: lr.sequence_slice(x, step=-1), ValueError, "reverse"),
    "slice_by_rows": (lambda x, ids, y: lr.sequence_slice(x, ids), ValueError, "one position for"),
    "grow_too_far": (
        lambda x, ids, y: lr.sequence_shift(x, 10**12, grow=True),
        ValueError,
        "limit for sequences that grow is 4096",
    ),
    "fill_symbol": (lambda x, ids, y: lr.sequence_shift(ids, fill="a"), TypeError, "no symbols"),
    "fill_shape": (
        lambda x, ids, y: lr.sequence_shift(x, fill=np.ones(2)),
        ValueError,
        "broadcast",
    ),
    "fill_depth": (
        lambda x, ids, y: lr.sequence_shift(x, fill=x),
        ValueError,
        "one entry for each",
    ),
    "pad_too_short": (
        lambda x, ids, y: lr.sequence_pad(x, 1),
        ValueError,
        'sequence 0 of "x" has 2 rows, but the padded length is 1',
    ),
    "pad_too_long": (lambda x, ids, y: lr.sequence_pad(x, 2**41), ValueError, "limit of 2"),
    "mask_too_short": (lambda x, ids, y: lr.sequence_mask(x, 1), ValueError, "sequence_slice"),
    "unpad_nothing": (lambda x, ids, y: lr.sequence_unpad(x), ValueError, "either lengths or like"),
    "unpad_numbers": (lambda x, ids, y: lr.sequence_unpad(x, ids), ValueError, "no axis to unpad"),
    "unpad_too_many": (
        lambda x, ids, y: lr.sequence_unpad(x[None], ids + 1),
        ValueError,
        "is 2, but a length must be from 0 to 1",
    ),
    "window_too_wide": (lambda x, ids, y: lr.sequence_window(x, 2**21), ValueError, "The limit"),
    "group_too_few": (
        lambda x, ids, y: lr.lod_add_level(x, ids),
        ValueError,
        'sequence 0 of "x" has 2 entries. Its lengths',
    ),
    "group_by_a_negative": (
        lambda x, ids, y: lr.lod_add_level(x, [-1, 3], level=0),
        ValueError,
        "none may be negative",
    ),
    "add_a_far_level": (lambda x, ids, y: lr.lod_add_level(x, level=2), ValueError, "from 0 to 1"),
    "reset_samples": (lambda x, ids, y: lr.lod_reset(x, y), ValueError, "across_samples=True"),
    "reset_rows": (
        lambda x, ids, y: lr.lod_reset(lr.sequence_slice(x, 1), y, across_samples=True),
        ValueError,
        'has 1 rows and "z" has 3',
    ),
}


@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case, device, rng):
    function, kind, text = MISTAKES[case]
    ids = lr.lod_tensor([[0, 1], [1]], 1, "int64")
    with pytest.raises(kind, match=text):
        run(device, function, draw_rows(rng, [[2, 1]]), ids, draw_rows(rng, [[1, 2], [1, 1, 1]]))


def test_levels_stop_at_the_limit():
    with lr.Program(), pytest.raises(ValueError, match="33 LoD levels, and the limit is 32"):
        lr.lod_add_level(lr.data("x", lod_level=32))


@pytest.mark.parametrize(
    ("options", "offsets"),
    [
        ({"kernel_size": 3}, [-1, 0, 1]),
        ({"kernel_size": 2, "dilation": 2}, [-2, 0]),
        ({"kernel_size": 3, "dilation": 2, "padding": "causal"}, [-4, -2, 0]),
    ],
)
@pytest.mark.parametrize("level", [0, 1])
def test_a_convolution_weighs_each_window(options, offsets, level, device, rng):
    x = draw_rows(rng, LODS["nested"], (2,))
    weight, bias = rng.standard_normal((2 * len(offsets), 3)), rng.standard_normal(3)

    def convolve(x):
        attrs = {
            "weight_attr": lr.ParamAttr(initializer=weight),
            "bias_attr": lr.ParamAttr(initializer=bias),
        }
        return lr.nn.SequenceConv(3, **options, **attrs)(x, level)

    stacks = rows_of(each(level, lambda s: windows(s, offsets, lambda p: np.zeros(2)), nest(x)))
    want = np.array([stack.ravel() @ weight + bias for stack in stacks])
    check(device, convolve, [x], grouped(want, x.lengths))
    check_gradients(device, convolve, x)
