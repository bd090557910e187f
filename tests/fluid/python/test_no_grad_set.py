"""A `no_grad_set` holds for the loss that it was given with, and for no other."""

import numpy as np
import pytest

import lodrt as lr
from lodrt import fluid
from lodrt.fluid import layers


def chain():
    """With x = 1, hidden = a * x = 2 and y = b * hidden = 6."""
    a, b = (
        layers.create_parameter(
            [1], "float32", name, default_initializer=fluid.initializer.Constant(value)
        )
        for name, value in (("a", 2), ("b", 3))
    )
    hidden = layers.data("x", [1]) * a
    return a, hidden, hidden * b


def minimize(y, **options):
    _, pairs = fluid.optimizer.SGD(1).minimize(layers.mean(y), **options)
    return [parameter.name for parameter, _ in pairs]


def step(*fetches):
    """The fetches, and then a and b after one step."""
    executor = fluid.Executor()
    executor.run(fluid.default_startup_program())
    results = executor.run(feed={"x": [[1.0]]}, fetch_list=fetches)
    weights = [np.array(fluid.global_scope().find_var(name).get_tensor()) for name in "ab"]
    return [value.item() for value in (*results, *weights)]


@pytest.mark.parametrize("stopped_loss_first", [True, False])
def test_another_loss_still_passes_through(stopped_loss_first):
    _, hidden, y = chain()
    calls = [(y, {"no_grad_set": {hidden}}), (y * 10, {"parameter_list": ["a"]})]
    for loss, options in calls if stopped_loss_first else calls[::-1]:
        minimize(loss, **options)
    assert step() == [2 - 30, 3 - 2]
    assert not hidden.stop_gradient


def test_a_parameter_behind_the_stop_is_not_listed_and_has_no_gradient():
    _, hidden, y = chain()
    assert minimize(y, no_grad_set={hidden.name}) == ["b"]
    assert step("a@GRAD", "b@GRAD") == [0, 2, 2, 3 - 2]


def test_a_parameter_keeps_the_gradient_that_goes_around_the_stop():
    a, hidden, y = chain()
    assert minimize(y + a * 5, no_grad_set={hidden}) == ["a", "b"]
    assert step("a@GRAD") == [5, 2 - 5, 3 - 2]


def test_losses_that_disagree_about_a_stop_are_refused():
    a, _, y = chain()
    minimize(y + a * 5, no_grad_set={y})
    minimize(y * 10, parameter_list=["b"])
    with pytest.raises(lr.Error, match=f'stops one gradient at "{y.name}".*layers.assign'):
        step()


def test_a_copy_lets_them_disagree():
    a, _, y = chain()
    copy = layers.assign(y)
    minimize(copy + a * 5, no_grad_set={copy})
    minimize(y * 10, parameter_list=["b"])
    assert step() == [2 - 5, 3 - 20]
