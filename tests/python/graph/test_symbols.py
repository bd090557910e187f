"""Symbols follow ids through whatever only moves them, and through nothing else."""

import pickle

import pytest

import lodrt as lr

LETTERS = ["-", "a", "b", "c"]
PAIRS = [[[1, 2], [3, 1], [2, 2]], [], [[3, 0]]]


def results(build, symbols):
    with lr.Program() as program:
        y = build(lr.data("x", [2], "int64", 1, symbols=symbols))
    return lr.Executor().run(program, {"x": PAIRS}, [y])[0].tolist()


def spelled(ids):
    return [*map(spelled, ids)] if isinstance(ids, list) else LETTERS[ids]


def loop(x, init, update, keep):
    """`keep` is "memory", "update" or "final"."""
    rnn = lr.DynamicRNN()
    with rnn.block():
        x_t = rnn.step_input(x)[0]
        memory = rnn.memory(init, dtype="int64")
        new = update(memory, x_t)
        rnn.update_memory(memory, new)
        rnn.output(new if keep == "update" else memory)
    return rnn.final(memory) if keep == "final" else rnn()


def first(x):
    return lr.sequence_pool(x, "first")[0]


def twice(body, *values):
    turns = lr.zeros_like(values[0])
    return lr.while_loop(lambda n, *_: n < 2, lambda n, *xs: (n + 1, *body(*xs)), (turns, *values))


def through_steps(x):
    table = lr.lod_rank_table(x)
    steps = lr.lod_tensor_to_array(x, table)
    _, copies = lr.while_loop(
        lambda t, _: t < lr.max_sequence_len(table),
        lambda t, copies: (t + 1, lr.array_write(copies, lr.array_read(steps, t))),
        (0, lr.tensor_array(lr.array_read(steps, 0))),
    )
    return lr.array_to_lod_tensor(copies, table)


def there_and_back(x):
    table = lr.lod_rank_table(x)
    return lr.restore_order(lr.reorder_by_rank(x, table), table)


MOVES = {
    "index": lambda x: x[1],
    "reshape_and_transpose": lambda x: lr.reshape(x, [2, 1]).T,
    "concat": lambda x: lr.concat([x, x[:1]]),
    "stack": lambda x: lr.stack([x, x]),
    "take": lambda x: lr.take(x, [1, 1, 0]),
    "stop_gradient": lr.stop_gradient,
    "last": lambda x: lr.sequence_pool(x, "last"),
    "expand": lambda x: lr.sequence_expand(first(x), x),
    "sequence_reshape": lambda x: lr.sequence_reshape(x, 1),
    "window": lambda x: lr.sequence_window(x, 2, fill=3),
    "where_with_an_id": lambda x: lr.where(x == 1, 3, x),
    "cond_with_an_id": lambda x: lr.cond(first(x) == 1, lambda: 2, lambda: first(x)),
    "rank_order": there_and_back,
    "tensor_arrays": through_steps,
    "step_output": lambda x: loop(x, 0, lambda _, x_t: x_t, "update"),
    "static_input": lambda x: loop(x, 0, lambda *_: first(x), "update"),
    "memory_from_an_id": lambda x: loop(x, 3, lambda _, x_t: x_t, "memory"),
    "final": lambda x: loop(x, first(x), lambda _, x_t: x_t, "final"),
    "memory_that_may_stay": lambda x: loop(x, 0, lambda m, t: lr.where(t == 3, m, t), "final"),
    "while_from_an_id": lambda x: twice(lambda a, b: (b, a), first(x), 2)[2],
    "loop_in_a_while": lambda x: twice(lambda a: [loop(x, a, lambda m, _: m, "final")], first(x))[
        1
    ],
}

COMPUTES = {
    "arithmetic": lambda x: x + 0,
    "sum": lambda x: lr.sequence_pool(x, "sum"),
    "zeros_like": lr.zeros_like,
    "positions_only": lambda x: lr.take(lr.concat([x, x]) + 0, x),
    "concat_with_numbers": lambda x: lr.concat([x, x * 5]),
    "where_with_no_id": lambda x: lr.where(x == 1, 4, x),
    "memory_from_no_id": lambda x: loop(x, -1, lambda _, x_t: x_t, "memory"),
    "memory_that_counts_on": lambda x: loop(x, first(x), lambda m, _: m + 5, "memory"),
    "numbers_handed_on": lambda x: twice(lambda a, b: (b, a + 5), first(x), first(x))[1],
    "numbers_through_an_inner_loop": lambda x: twice(
        lambda a, b: (loop(x, b, lambda m, _: m, "final"), b + 5), first(x), first(x)
    )[1],
}


@pytest.mark.parametrize("case", MOVES)
def test_moved_ids_keep_their_symbols(case):
    assert results(MOVES[case], LETTERS) == spelled(results(MOVES[case], None))


@pytest.mark.parametrize("case", COMPUTES)
def test_other_results_are_numbers(case):
    assert results(COMPUTES[case], LETTERS) == results(COMPUTES[case], None)


def test_symbols_given_in_a_step_leave_the_loop_and_are_saved(tmp_path):
    with lr.Program() as program:
        scores, prior = lr.data("scores", [2], lod_level=1), lr.data("prior", [2])
        rnn = lr.DynamicRNN()
        with rnn.block():
            best = lr.argmax(rnn.step_input(scores), symbols=["no", "yes"])
            # This one is the same at every step, so it is worked out before the loop.
            guess = lr.argmax(rnn.static_input(prior), symbols=["no", "yes"])[None]
            last = rnn.memory(0, dtype="int64")
            rnn.update_memory(last, best)
            rnn.output(best, guess)
        fetch = dict(zip(["best", "guess"], rnn(), strict=True), last=rnn.final(last))
    lr.save(tmp_path / "model", program, lr.Executor(), fetch)
    feed = {"scores": [[[1, 0], [0, 1]], []], "prior": [[0, 1], [0, 1]]}
    want = [[["no", "yes"], []], [[["yes"], ["yes"]], []], ["yes", "no"]]
    assert [y.tolist() for y in lr.load(tmp_path / "model").run(feed).values()] == want
    copy = pickle.loads(pickle.dumps(program))
    assert [y.tolist() for y in lr.Executor().run(copy, feed, [*fetch.values()])] == want
