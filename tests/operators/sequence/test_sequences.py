import numpy as np
import pytest
from tests.support.harness import (
    FLOATS,
    INTEGERS,
    LODS,
    check,
    check_gradients,
    draw_entries,
    draw_rows,
    grouped,
    like,
    run,
    sequences,
    values_of,
)

import lodrt as lr

POOLS = {
    "sum": lambda rows: rows.sum(0),
    "max": lambda rows: rows.max(0),
    "min": lambda rows: rows.min(0),
    "first": lambda rows: rows[0],
    "last": lambda rows: rows[-1],
    "mean": lambda rows: rows.mean(0),
    "sqrt": lambda rows: rows.sum(0) / len(rows) ** 0.5,
}
TYPED_POOLS = [
    *((kind, dtype) for kind in POOLS for dtype in FLOATS),
    *((kind, dtype) for kind in POOLS if kind not in ("mean", "sqrt") for dtype in INTEGERS),
]
LEVELS = [(lod, level) for lod, lengths in LODS.items() for level in range(len(lengths))]


def pooled(x, kind, level):
    parts = sequences(x, level)
    want = np.zeros((len(parts), *x.values.shape[1:]), x.values.dtype)
    for i, rows in enumerate(parts):
        if len(rows):
            want[i] = POOLS[kind](rows)
    return grouped(want, x.lengths[:level])


@pytest.mark.parametrize(("kind", "dtype"), TYPED_POOLS)
def test_pools_match_numpy(kind, dtype, device, rng):
    cases = [(LODS[lod], level, (3,)) for lod, level in LEVELS]
    cases += [(LODS["nested"], -1, shape) for shape in [(), (0,), (2, 3), (257,)]]
    for lengths, level, shape in cases:
        x = draw_rows(rng, lengths, shape, dtype)
        check(
            device, lambda x, at=level: lr.sequence_pool(x, kind, at), [x], pooled(x, kind, level)
        )


@pytest.mark.parametrize("kind", POOLS)
def test_pools_keep_special_values(kind, device):
    nan, inf = np.nan, np.inf
    x = lr.lod_tensor([[1, nan, 2], [nan, 1], [1, nan], [-inf], [inf, 1], [3, 4]])
    check(device, lambda x: lr.sequence_pool(x, kind), [x], pooled(x, kind, 0))


@pytest.mark.parametrize(("lod", "level"), LEVELS)
def test_the_gradients_of_pools(lod, level, device, rng):
    def pools(x):
        return [lr.sequence_pool(x, kind, level) for kind in POOLS]

    check_gradients(device, pools, draw_rows(rng, LODS[lod], (2,)))


@pytest.mark.parametrize("kind", ["max", "min"])
def test_the_first_of_equal_extremes_takes_the_gradient(kind, device):
    x, want = lr.lod_tensor([[2, 2, 2], [], [5]]), lr.lod_tensor([[1, 0, 0], [], [1]])
    check(device, lambda x: lr.gradients(lr.sequence_pool(x, kind), [x]), [x], want, exact=True)


def test_the_mean_of_an_empty_sequence_is_zero(device):
    def mean_and_slope(x):
        mean = lr.sequence_pool(x, "mean")
        return [mean, *lr.gradients(mean, [x])]

    wants = [np.float32([3, 0]), lr.lod_tensor([[0.5, 0.5], []])]
    check(device, mean_and_slope, [lr.lod_tensor([[2, 4], []])], wants, exact=True)


@pytest.mark.parametrize(("lod", "level"), LEVELS)
def test_sequence_softmax(lod, level, device, rng):
    def function(x):
        return lr.sequence_softmax(x, level)

    for dtype, shape in [("float32", ()), ("float32", (17,)), ("float64", (2, 1))]:
        x = draw_rows(rng, LODS[lod], shape, dtype)
        parts = [np.exp(rows) / np.exp(rows).sum(0) for rows in sequences(x, level)]
        check(device, function, [x], like(x, np.concatenate([x.values[:0], *parts])))
    check_gradients(device, function, x)


def test_large_scores_of_a_sequence_do_not_overflow(device):
    x, want = lr.lod_tensor([[0, 0], [], [1000]]), lr.lod_tensor([[0.5, 0.5], [], [1]])
    check(device, lr.sequence_softmax, [x], want, exact=True)


@pytest.mark.parametrize(("lod", "level"), LEVELS)
def test_sequence_expand(lod, level, device, rng):
    target = draw_rows(rng, LODS[lod])
    counts = np.array([len(rows) for rows in sequences(target, level)], "int64")
    for dtype in ["bool", *INTEGERS, *FLOATS]:
        x = draw_entries(rng, LODS[lod], level, (3,), dtype)
        want = like(target, np.repeat(values_of(x), counts, 0))
        check(device, lr.sequence_expand, [x, target], want, exact=True)
    check_gradients(device, lr.sequence_expand, x, target)


@pytest.mark.parametrize("lod", LODS)
@pytest.mark.parametrize(("shape", "factor"), [((), 6), ((3,), 2), ((3, 2), 1)])
def test_sequence_reshape(shape, factor, lod, device, rng):
    def function(x):
        return lr.sequence_reshape(x, shape)

    *outer, inner = LODS[lod]
    for dtype in ["int32", *FLOATS]:
        x = draw_rows(rng, LODS[lod], (6,), dtype)
        cut = grouped(x.values.reshape(-1, *shape), [*outer, [n * factor for n in inner]])
        check(device, function, [x], cut, exact=True)
        check(device, lambda x: lr.sequence_reshape(x, 6), [cut], x, exact=True)
    check_gradients(device, function, x)


RANKS = {
    "ties_keep_their_order": ([[2, 3, 0, 3]], 0, [(1, 3), (3, 3), (0, 2), (2, 0)]),
    "outer_level": ([[2, 1], [5, 1, 1]], 0, [(0, 2), (1, 1)]),
    "inner_level": ([[2, 1], [5, 1, 1]], 1, [(0, 5), (1, 1), (2, 1)]),
    "from_the_innermost": ([[2, 1], [1, 5, 1]], -1, [(1, 5), (0, 1), (2, 1)]),
    "all_empty": ([[0, 0]], 0, [(0, 0), (1, 0)]),
    "no_samples": ([[]], 0, []),
    "many_ties": ([[1, 2] * 50], 0, [(i, n) for n in (2, 1) for i in range(n - 1, 100, 2)]),
}


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("case", RANKS)
def test_rank_tables(case, device, rng):
    lengths, level, want = RANKS[case]
    x = draw_rows(rng, lengths)
    assert list(run(device, lambda x: lr.lod_rank_table(x, level), x)) == want
    assert list(lr.lod_rank_table(x, level)) == want


def test_the_rows_alive_at_each_step_are_a_prefix_of_the_table(device, rng):
    table = run(device, lr.lod_rank_table, draw_rows(rng, [[2, 3, 0, 3]]))
    alive = [[rank for rank, (_, length) in enumerate(table) if length > t] for t in range(3)]
    assert alive == [[0, 1, 2], [0, 1, 2], [0, 1]]


AT_A_LEVEL = {
    "lod_rank_table": lr.lod_rank_table,
    "sequence_pool": lambda x, level: lr.sequence_pool(x, "sum", level),
    "sequence_softmax": lr.sequence_softmax,
}


@pytest.mark.parametrize("level", [2, -3])
@pytest.mark.parametrize("name", AT_A_LEVEL)
def test_a_missing_level_names_the_levels_there_are(name, level, device, rng):
    text = f'{name}: level is {level}, but .*"x".* has 2 LoD levels, numbered 0 and 1'
    with pytest.raises(lr.Error, match=text):
        run(device, lambda x: AT_A_LEVEL[name](x, level), draw_rows(rng, [[2, 1], [5, 1, 1]]))


ON_SEQUENCES = {
    "lod_rank_table": lr.lod_rank_table,
    "sequence_pool": lambda x: lr.sequence_pool(x, "sum"),
    "sequence_softmax": lr.sequence_softmax,
    "sequence_reshape": lambda x: lr.sequence_reshape(x, 1),
    "ctc_greedy_decode": lr.ctc_greedy_decode,
    "dynamic_rnn": lr.nn.GRU(2),
}


@pytest.mark.parametrize("name", ON_SEQUENCES)
def test_a_plain_matrix_is_refused_by_name(name, device):
    with pytest.raises(ValueError, match=f'{name}: .*"x".* no LoD.*lod_level=1'):
        run(device, ON_SEQUENCES[name], np.zeros((4, 2), "float32"))


BAD_OFFSETS = {
    "falling": ([[0, 3, 2]], "level 0, position 2: the offset falls from 3 to 2"),
    "past_the_rows": ([[0, 2, 9]], "level 0, position 2: the sequences end at 9, but there are 4"),
    "inner_level": ([[0, 2], [0, 5, 4]], "level 1, position 2: the offset falls from 5 to 4"),
}


@pytest.mark.parametrize("case", BAD_OFFSETS)
def test_bad_offsets_name_the_level_and_position(case, device):
    offsets, text = BAD_OFFSETS[case]
    with pytest.raises(ValueError, match=text):
        run(device, lr.sequence_softmax, lr.LoDTensor(np.zeros(4), offsets=offsets))


MISTAKES = {
    "kind": (lambda x, y: lr.sequence_pool(x, "median"), 'no kind "median". Use sum, mean'),
    "ragged_reshape": (
        lambda x, y: lr.sequence_reshape(x, 2),
        'sequence_reshape: sequence 1 of "x" has 1 elements, which do not fill rows of 2',
    ),
    "expand_to_the_same_depth": (lambda x, y: lr.sequence_expand(x, x), "needs more than x"),
    "expand_to_other_sequences": (lr.sequence_expand, '"x" and "y" have different outer sequences'),
}


@pytest.mark.usefixtures("both_paths")
@pytest.mark.parametrize("case", MISTAKES)
def test_a_mistake_is_named(case, device, rng):
    function, text = MISTAKES[case]
    with pytest.raises(ValueError, match=text):
        run(device, function, draw_rows(rng, [[2, 1]]), draw_rows(rng, [[1, 2], [1, 1, 1]]))
