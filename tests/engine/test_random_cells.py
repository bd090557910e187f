"""Random cells, on every path."""

import numpy as np
import pytest
from tests.engine.random_cells import Problem
from tests.support.harness import (
    PLAIN,
    SEEDS,
    TUNED,
    Loss,
    Model,
    assert_same,
    grouped,
    using,
    values_of,
    with_floats_as,
)

import lodrt as lr


@pytest.fixture(params=SEEDS)
def problem(request):
    return Problem.draw(request.param, large=request.param % 5 == 0)


def model_of(problem, dtype, device):
    return Model(device, problem.build, *(with_floats_as(dtype, x) for x in problem.operands))


def assert_near(got, want, tolerance, problem, note):
    # A gradient is a sum over rows, whose rounding error grows with the terms, not with the total.
    size = max(np.abs(values_of(want)).max(initial=1), len(problem.tokens.values) ** 0.5)
    assert_same(got, want, tolerance, note, size)


def test_results_match_a_loop_over_each_sequence(problem, device):
    steps, finals = problem.run_in_numpy()
    model = model_of(problem, "float64", device)
    stacked = len(model.outputs) - len(problem.starts)
    wants = []
    for i, output in enumerate(model.outputs):
        rows = [row[i] for row in steps] if i < stacked else [row[i - stacked] for row in finals]
        values = np.array(rows, "float64").reshape(len(rows), *output.shape)
        wants.append(grouped(values, problem.lengths if i < stacked else problem.lengths[:-1]))

    single = model_of(problem, "float32", device)
    runs = [(model, 1e-10, path) for path in (PLAIN, TUNED[0])]
    for one, tolerance, path in runs + [(single, 1e-4, path) for path in (PLAIN, *TUNED)]:
        with using(path):
            for got, want in zip(one.run(), wants, strict=True):
                assert_same(got, with_floats_as(one.outputs[0].dtype, want), tolerance, str(path))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 5e-5), ("float64", 1e-12)])
def test_training_matches_the_plain_path(problem, dtype, tolerance, device):
    loss = Loss(model_of(problem, dtype, device))
    fetch = loss.model.outputs + loss.gradients
    with using(PLAIN):
        wants = loss.run(fetch)
    for i, path in enumerate(TUNED if dtype == "float32" else TUNED[:1]):
        with using(path | {"num_threads": 1 + (problem.seed + i) % 3}):
            results = loss.run(fetch)
        for variable, got, want in zip(fetch, results, wants, strict=True):
            assert_near(got, want, tolerance, problem, f"{variable.name}, {path}")


def test_a_result_does_not_depend_on_what_else_is_fetched(problem, device):
    loss = Loss(model_of(problem, "float32", device))
    fetch = loss.model.outputs + loss.gradients
    wants = loss.run(fetch)
    for i in np.random.default_rng(problem.seed).permutation(len(fetch))[:3]:
        assert_near(loss.run([fetch[i]])[0], wants[i], 5e-5, problem, fetch[i].name)


def test_a_parsed_program_gives_the_same_bits(problem, device):
    loss = Loss(model_of(problem, "float32", device))
    fetch = loss.model.outputs + loss.gradients
    parsed = lr.Program.parse(loss.model.program.serialize())
    results = lr.Executor(device, seed=0).run(parsed, loss.feed, [x.name for x in fetch], True)
    for got, want in zip(results, loss.run(fetch), strict=True):
        assert_same(got, want)


def test_an_update_subtracts_the_gradients(problem, device):
    """Unlike lr.gradients, an optimizer keeps the gradient of a table sparse."""
    loss = Loss(model_of(problem, "float32", device))
    with loss.model.program:
        unused = lr.parameter("unused", np.float64(0))
        update = lr.optim.SGD(1).minimize(loss.value + unused * 0)
    gradients = dict(zip(loss.names, loss.run(loss.gradients), strict=True))
    before = loss.model.executor.state_dict()
    loss.run([update])
    after = loss.model.executor.state_dict()
    for name in before.keys() & gradients.keys():
        assert_near(before[name] - after[name], gradients[name], 5e-5, problem, name)


def test_gradients_match_a_central_difference_along_a_random_direction(problem, device):
    loss = Loss(model_of(problem, "float64", device))
    slope = loss.run(loss.gradients)
    rng = np.random.default_rng(problem.seed)
    for name, gradient in zip(loss.names, map(values_of, slope), strict=True):
        direction = rng.standard_normal(gradient.shape)
        size = 1 + np.linalg.norm(gradient)
        assert abs(loss.slope_along(name, direction) - (gradient * direction).sum()) <= 1e-5 * size
