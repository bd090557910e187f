"""On the CPU, float32 inference gives the same bits in any batch, order and number of threads."""

import pytest
from tests.engine.random_cells import Problem
from tests.support.harness import (
    TUNED,
    Model,
    Weight,
    draw_rows,
    grouped,
    lengths_of,
    using,
    values_of,
    with_floats_as,
)

import lodrt as lr


@pytest.fixture(autouse=True)
def _needs_cpu(device):
    if device != "cpu":
        pytest.skip("cuBLAS chooses its order of summation by the batch size")


def take(value, samples):
    """The batch of those samples, in that order."""
    if isinstance(value, Weight):
        return value
    entries, lengths = list(samples), []
    for offsets in value.offsets if lengths_of(value) else []:
        lengths.append([offsets[i + 1] - offsets[i] for i in entries])
        entries = [at for i in entries for at in range(offsets[i], offsets[i + 1])]
    return grouped(values_of(value)[entries], lengths)


def check_bits(model, operands, rng, paths):
    count = len(operands[0])
    batches = [range(count), rng.permutation(count), rng.permutation(count)[: count // 3]]
    batches += [[i] for i in rng.permutation(count)[:2]]
    for path in paths:
        with using(path | {"num_threads": 1}):
            whole = model.run()
        for samples in batches:
            feeds = [take(operand, samples) for operand in operands]
            wants = [take(result, samples) for result in whole]
            for threads in (1, 2, 3):
                with using(path | {"num_threads": threads}):
                    results = model.run(*feeds)
                for got, want in zip(results, wants, strict=True):
                    assert lengths_of(got) == lengths_of(want)
                    same = values_of(got).tobytes() == values_of(want).tobytes()
                    assert same, f"samples {samples}, {threads} threads, {path}"


@pytest.mark.parametrize("seed", range(40))
def test_random_cells(seed, device, rng):
    problem = Problem.draw(seed, large=seed % 2 == 0)
    operands = [with_floats_as("float32", operand) for operand in problem.operands]
    check_bits(Model(device, problem.build, *operands), operands, rng, [TUNED[seed % len(TUNED)]])


def tagger(size):
    def function(x):
        outputs, (h, _) = lr.nn.LSTM(size, bidirectional=True)(x)
        scores = lr.nn.Linear(41)(lr.nn.LayerNorm()(outputs))
        pooled = lr.sequence_pool(lr.sequence_softmax(scores) * scores, "mean")
        return lr.log_softmax(scores), h, pooled

    return function


# The state's size, and the lengths. Threads share sequences, or with too few of those, columns.
TAGGERS = {
    "many_sequences": (19, [5, 0, 11, 1, 3] * 25),
    "long_sequences": (35, [290, 3, 40]),
    "wide_state": (530, [4, 1, 2]),
}


@pytest.mark.parametrize("case", TAGGERS)
def test_a_whole_model(case, device, rng):
    size, lengths = TAGGERS[case]
    x = draw_rows(rng, [lengths], (13,), "float32")
    check_bits(Model(device, tagger(size), x), [x], rng, TUNED)
